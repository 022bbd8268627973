"""Whole models through `torch.compile`, at their real sizes, in float32 with random weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from contest import (
    EAGER,
    INDUCTOR,
    OURS,
    UNTUNED,
    Cases,
    Settings,
    Standing,
    check_norm,
    compile_for,
)
from timing import memory_growth, take_turns
from torch import Tensor, nn

hf: Any = transformers
Model = tuple[nn.Module, Callable[[], Tensor]]

KERNELS_IN_A_MODEL = 12  # About as many distinct ones, which share the tuning.


def gpt2() -> Model:
    model = hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False))
    tokens = torch.randint(model.config.vocab_size, (1, 128))
    return model, lambda: model(tokens).logits


def bert() -> Model:
    model = hf.BertModel(hf.BertConfig())
    tokens = torch.randint(model.config.vocab_size, (2, 77))
    mask = torch.arange(77) < torch.tensor([[77], [50]])
    return model, lambda: model(tokens, attention_mask=mask).last_hidden_state


def vit() -> Model:
    model = hf.ViTModel(hf.ViTConfig())
    image = torch.randn(1, 3, 224, 224)
    return model, lambda: model(image).last_hidden_state


def llama_decoding() -> Model:
    """SmolLM2-135M's sizes. Each call gives the token after the same prompt."""
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3, "tie_word_embeddings": True}
    sizes = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
    model = hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=30, **heads, **sizes))
    prompt, token = (torch.randint(model.config.vocab_size, (1, n)) for n in (200, 1))
    cache = hf.StaticCache(config=model.config, max_cache_len=256)
    model(prompt, cache=cache)

    def step() -> Tensor:
        logits: Tensor = model(token, cache=cache).logits
        for layer in cache.layers:
            layer.cumulative_length.sub_(1)
        return logits

    return model, step


@torch.no_grad()
def race(make: Callable[[], Model], settings: Settings) -> Standing:
    model, infer = make()
    model.eval()
    names = (OURS, UNTUNED, INDUCTOR, EAGER)
    works = {name: compile_for(name, infer, settings, KERNELS_IN_A_MODEL) for name in names}
    expected = infer()
    for name, work in works.items():
        check_norm(name, work(), expected)
    weights = sum(tensor.nbytes for tensor in model.parameters())
    memory = {name: weights + memory_growth(work) for name, work in works.items()}
    return Standing(take_turns(works), memory)


def cases() -> Cases:
    for make in (gpt2, bert, vit, llama_decoding):
        yield f"models/{make.__name__}", partial(race, make)
