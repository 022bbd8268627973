"""Tiny random models, and GGUF files of them as llama.cpp's converter would write them."""

import copy
import math

import gguf
import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 256
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_ARCHITECTURES = {
    "mistral": "llama",
    "mixtral": "llama",
    "gemma3_text": "gemma3",
    "qwen3_moe": "qwen3moe",
    "gpt_oss": "gpt-oss",
}
_EXPERTS = {"num_hidden_layers": 2, "num_local_experts": 5, "num_experts_per_tok": 2}
_YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "truncate": False}
MIXTURES = {
    "mixtral": _EXPERTS,
    "qwen3_moe": _EXPERTS | {"moe_intermediate_size": 32, "norm_topk_prob": True},
    "gpt_oss": _EXPERTS
    | {"sliding_window": 5, "rope_parameters": _YARN | {"original_max_position_embeddings": 256}},
}


def tiny_model(model_type="llama", **settings):
    """Every parameter matters to its logits. Eager attention has all of a model's features."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **copy.deepcopy(SIZES | settings))
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    model = AutoModelForCausalLM.from_config(config, **eager).eval()
    for parameter in model.requires_grad_(False).parameters():
        is_matrix = parameter.dim() > 1
        parameter.copy_(torch.randn_like(parameter) * 0.15 + (0 if is_matrix else parameter))
    return model


def prompt(batch, length):
    generator = torch.Generator().manual_seed(100 * batch + length)
    return torch.randint(3, VOCABULARY, (batch, length), generator=generator)


def padded(batch, length):
    """Sequence i has 2 * i tokens of padding on its left."""
    mask = (torch.arange(length) >= 2 * torch.arange(batch)[:, None]).long()
    return {"input_ids": prompt(batch, length) * mask, "attention_mask": mask}


def write_gguf(
    model, path, kind_of=lambda name: "Q4_0", change=lambda tensors: None, keys=(), **writing
):
    """Also rounds the model's matrices to what the file holds, as the `gguf` package reads it."""
    config = model.config
    architecture = _ARCHITECTURES.get(config.model_type, config.model_type)
    writer = gguf.GGUFWriter(path, architecture, **writing)
    _add_sizes(writer, config)
    tensors = _add_rope(writer, model)

    for name, parameter in _converted(model, architecture):
        if parameter.dim() > 1:
            is_float = name.endswith(("bias", "ffn_gate_inp.weight"))
            kind = gguf.GGMLQuantizationType["F32" if is_float else kind_of(name)]
            data = gguf.quantize(parameter.numpy().copy(), kind)
            parameter.copy_(torch.tensor(gguf.dequantize(data, kind)))
        else:
            kind, data = None, parameter.numpy() + architecture.startswith("gemma")
        if architecture == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            halves = data.reshape(-1, 2, config.head_dim // 2, *data.shape[1:])
            data = halves.swapaxes(1, 2).reshape(data.shape)
        tensors[name] = data, kind

    change(tensors)
    for key, value in dict(keys).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _converted(model, architecture):
    """Views of its parameters, by llama.cpp's names."""
    kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(kinds[architecture], model.config.num_hidden_layers)
    for name, x in model.named_parameters():
        if ".experts." not in name:
            suffixed = f"{name}.weight" if name.endswith("sinks") else name
            yield names.get_name(suffixed, try_suffixes=(".weight", ".bias")), x
            continue
        pattern = f"blk.{name.split('.')[2]}.ffn_{{}}_exps.{'bias' if x.dim() == 2 else 'weight'}"
        stack = x.mT if architecture == "gpt-oss" and x.dim() == 3 else x
        if "down_proj" in name:
            yield pattern.format("down"), stack
            continue
        halves = (stack[:, ::2], stack[:, 1::2]) if architecture == "gpt-oss" else stack.chunk(2, 1)
        yield from zip(map(pattern.format, ("gate", "up")), halves, strict=True)


def _add_sizes(writer, config):
    if config.model_type in MIXTURES:
        writer.add_expert_count(config.num_local_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
    if config.model_type in ("qwen3_moe", "gpt_oss"):
        width = getattr(config, "moe_intermediate_size", config.intermediate_size)
        writer.add_expert_feed_forward_length(width)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_pad_token_id(config.pad_token_id)
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    for name in ("sliding_window", "attn_logit_softcapping", "final_logit_softcapping"):
        if value := getattr(config, name, None):
            getattr(writer, f"add_{name}")(value)


def _add_rope(writer, model):
    config, tensors = model.config, {}
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(int(config.head_dim * rope.get("partial_rotary_factor", 1)))
    kind, original = rope["rope_type"], rope.get("original_max_position_embeddings")
    if kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
    if kind in ("yarn", "longrope"):
        writer.add_rope_scaling_orig_ctx_len(original)
    if kind == "longrope":
        stretch = math.log(config.max_position_embeddings / original)
        writer.add_rope_scaling_attn_factors(math.sqrt(1 + stretch / math.log(original)))
        for each in ("short", "long"):
            tensors[f"rope_factors_{each}.weight"] = np.float32(rope[f"{each}_factor"]), None
    if kind == "llama3":
        plain = rope["rope_theta"] ** -(torch.arange(0, config.head_dim, 2) / config.head_dim)
        tensors["rope_freqs.weight"] = (plain / model.model.rotary_emb.inv_freq).numpy(), None
    return tensors
