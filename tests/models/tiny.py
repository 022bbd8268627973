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
_ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3"}


def tiny_model(model_type="llama", **settings):
    """Every parameter matters to its logits. Eager attention has all of a model's features."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **copy.deepcopy(SIZES | settings))
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for parameter in model.requires_grad_(False).parameters():
        is_matrix = parameter.dim() == 2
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

    kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(kinds[architecture], config.num_hidden_layers)
    for own_name, parameter in model.named_parameters():
        name = names.get_name(own_name, try_suffixes=(".weight", ".bias"))
        if parameter.dim() == 2:
            kind = gguf.GGMLQuantizationType[kind_of(name)]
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


def _add_sizes(writer, config):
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
