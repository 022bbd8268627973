"""A GGUF file's metadata as a transformers config.

transformers' own table gives the sizes. It leaves out what is added here, without which a model
with other than the default head size, RoPE or soft caps would load and be wrong.
"""

import warnings
from collections.abc import Mapping
from typing import Any

from torch import Tensor
from transformers import AutoConfig, PreTrainedConfig
from transformers.integrations.ggml import GGUF_CONFIG_MAPPING

from kernsmith.models.checkpoints.checkpoint import Shapes

# Divisors of RoPE's frequencies: for any context, for a short one, and for a long one.
ROPE_TENSORS = ("rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight")

_MODEL_TYPES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "gemma": "gemma",
    "gemma2": "gemma2",
    "gemma3": "gemma3_text",
    "phi3": "phi3",
    "qwen3moe": "qwen3_moe",
    "gpt-oss": "gpt_oss",
}
_REQUIRED = (
    "block_count",
    "context_length",
    "embedding_length",
    "feed_forward_length",
    "attention.head_count",
    "attention.layer_norm_rms_epsilon",
)
_WITH_WINDOWS = ("llama", "phi3", "gemma2", "gemma3", "gpt-oss")
_EXPERTS = {"expert_count": "num_local_experts", "expert_used_count": "num_experts_per_tok"}
_SOFT_CAPS = ("attn_logit_softcapping", "final_logit_softcapping")
_YARN = {
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
    "rope.scaling.yarn_attn_factor": "attention_factor",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
}
# The tensors' shapes say the same, or they describe training.
_REDUNDANT = ("attention.value_length", "vocab_size", "rope.scaling.finetuned")
# These Gemmas, of 27B parameters, scale scores by another size than a head's. No key says so.
_LAYERS_OF_LARGEST = {"gemma2": 46, "gemma3": 62}

Keys = dict[str, Any]  # The architecture's, with no prefix. Each is taken out as it is understood.


def config_of(
    metadata: Mapping[str, Any], shapes: Shapes, tensors: Mapping[str, Tensor]
) -> PreTrainedConfig:
    architecture = metadata.get("general.architecture")
    if architecture not in _MODEL_TYPES:
        known = ", ".join(_MODEL_TYPES)
        raise ValueError(f"its architecture is {architecture!r}, and Kernsmith loads only {known}")
    prefix = f"{architecture}."
    keys = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    is_mixtral = architecture == "llama" and bool(keys.get("expert_count"))
    has_experts = is_mixtral or architecture in ("qwen3moe", "gpt-oss")
    for key in (*_REQUIRED, *(_EXPERTS if has_experts else ())):
        if not isinstance(keys.get(key), int | float) or not keys[key] > 0:
            raise ValueError(f"its metadata has no positive number for {prefix + key!r}")
    if "token_embd.weight" not in shapes:
        raise ValueError("tensor 'token_embd.weight' is missing")

    rope = {key: keys.pop(key) for key in list(keys) if key.startswith("rope.")}
    settings: dict[str, Any] = _sizes(keys) | {
        "vocab_size": shapes["token_embd.weight"][0],
        "tie_word_embeddings": "output.weight" not in shapes,
        "attention_bias": "blk.0.attn_output.bias" in shapes,
        "mlp_bias": "blk.0.ffn_down.bias" in shapes,
    }
    for key, name in GGUF_CONFIG_MAPPING["tokenizer"].items():
        settings[name] = metadata.get(f"tokenizer.{key}")
    # A chat model ends its turn with these, and llama.cpp stops at them too.
    ends = [metadata.get(f"tokenizer.ggml.{end}_token_id") for end in ("eos", "eot", "eom")]
    if len(ends := [end for end in dict.fromkeys(ends) if end is not None]) > 1:
        settings["eos_token_id"] = ends
    settings["rope_parameters"] = _rope(rope, settings, tensors)
    if architecture != "phi3" and "partial_rotary_factor" in settings["rope_parameters"]:
        raise ValueError(
            f"{prefix + 'rope.dimension_count'!r} differs from the size of a head, "
            "which Kernsmith supports only for phi3"
        )

    model_type = _MODEL_TYPES[architecture]
    if architecture in _WITH_WINDOWS and (window := keys.pop("attention.sliding_window", None)):
        settings["sliding_window"] = window
        model_type = "mistral" if architecture == "llama" else model_type
    if has_experts:
        settings |= _experts(architecture, keys, settings)
        model_type = "mixtral" if is_mixtral else model_type
    if architecture in _LAYERS_OF_LARGEST:
        settings |= _gemma(architecture, keys, rope, settings)
    if architecture == "phi3":
        original = rope.pop("rope.scaling.original_context_length", None)
        settings["original_max_position_embeddings"] = settings["rope_parameters"].get(
            "original_max_position_embeddings", original or settings["max_position_embeddings"]
        )
    if unread := sorted(k for k, v in (keys | rope).items() if v and k not in _REDUNDANT):
        names = ", ".join(repr(prefix + key) for key in unread)
        message = (
            f"Kernsmith ignores the GGUF metadata {names}, so results may differ from llama.cpp's"
        )
        warnings.warn(message, stacklevel=1)
    return AutoConfig.for_model(model_type, **settings)


def _sizes(keys: Keys) -> dict[str, Any]:
    names = GGUF_CONFIG_MAPPING["llama"]
    sizes = {name: keys.pop(key) for key, name in names.items() if key in keys}
    heads = sizes["num_attention_heads"]
    sizes.setdefault("num_key_value_heads", heads)
    return sizes | {"head_dim": keys.pop("attention.key_length", sizes["hidden_size"] // heads)}


def _rope(keys: Keys, sizes: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": keys.pop("rope.freq_base", 10000.0)}
    if (turned := keys.pop("rope.dimension_count", sizes["head_dim"])) != sizes["head_dim"]:
        rope["partial_rotary_factor"] = turned / sizes["head_dim"]
    kind = keys.pop("rope.scaling.type", "linear" if keys.get("rope.scaling.factor") else "none")

    always, short, long = (tensors.get(name) for name in ROPE_TENSORS)
    if always is not None:
        short = long = always
    if short is not None and long is not None and kind in ("none", "longrope"):
        context = sizes["max_position_embeddings"]
        original = keys.pop("rope.scaling.original_context_length", context)
        return rope | {
            "rope_type": "longrope",
            "short_factor": short.tolist(),
            "long_factor": long.tolist(),
            "original_max_position_embeddings": original,
            "factor": context / original,
            "attention_factor": keys.pop("rope.scaling.attn_factor", 1.0),
        }
    if kind not in ("none", "linear", "yarn") or short is not None or long is not None:
        found = [name for name in ROPE_TENSORS if name in tensors]
        raise ValueError(
            f"Kernsmith does not support RoPE scaling of type {kind!r} with the tensors {found}"
        )
    if kind == "none":
        return rope
    if not keys.get("rope.scaling.factor"):
        raise ValueError(f"its RoPE has {kind} scaling, but no factor")
    wanted = _YARN if kind == "yarn" else {"rope.scaling.factor": "factor"}
    return rope | {"rope_type": kind} | {v: keys.pop(k) for k, v in wanted.items() if k in keys}


def _experts(architecture: str, keys: Keys, settings: Mapping[str, Any]) -> dict[str, Any]:
    more = {name: keys.pop(key) for key, name in _EXPERTS.items()}
    used, count = more["num_experts_per_tok"], more["num_local_experts"]
    if used > count:
        raise ValueError(f"its metadata has each token use {used} of {count} experts")
    width = keys.pop("expert_feed_forward_length", None)
    if architecture == "qwen3moe":
        width = width or settings["intermediate_size"] // used
        return more | {"moe_intermediate_size": width, "norm_topk_prob": True}
    if settings["rope_parameters"]["rope_type"] == "yarn" and architecture == "gpt-oss":
        # As the model was trained. No key says so.
        more["rope_parameters"] = settings["rope_parameters"] | {"truncate": False}
    return more | {"intermediate_size": width or settings["intermediate_size"]}


def _gemma(
    architecture: str, keys: Keys, rope: Keys, settings: Mapping[str, Any]
) -> dict[str, Any]:
    more = {name: keys.pop(name) or None for name in _SOFT_CAPS if name in keys}
    is_largest = settings["num_hidden_layers"] == _LAYERS_OF_LARGEST[architecture]
    share = settings["hidden_size"] // settings["num_attention_heads"]
    more["query_pre_attn_scalar"] = share if is_largest else settings["head_dim"]
    if architecture == "gemma3":
        local = {"rope_type": "default", "rope_theta": rope.pop("rope.freq_base_swa", 10000.0)}
        full = settings["rope_parameters"]
        if "sliding_window" not in settings:
            more["layer_types"] = ["full_attention"] * settings["num_hidden_layers"]
        more["rope_parameters"] = {"sliding_attention": local, "full_attention": full}
    return more
