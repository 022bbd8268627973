"""One GGUF file as both sides have loaded it, and the text that they work on."""

import functools
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import kernsmith
import numpy as np
import torch
from huggingface_hub import hf_hub_download

from generation import files, llama


@functools.cache
def _text() -> llama.Tokens:
    """Python's own description of its assignments, classes and other statements."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(files.PRETRAINED, "tokenizer.json"))
    return np.array(tokenizer.encode(topics["assignment"] + topics["compound"]).ids)


class Subject:
    def __init__(self, model: str, recipe: str, stores: Path) -> None:
        llama.require_native_build()
        self.path = files.gguf_file(model, recipe)
        self.store = stores / f"{self.path.stem}.db"
        self.theirs = llama.Model(self.path)

    @functools.cached_property
    def ours(self) -> Any:
        return self.load(activations="int8")

    def load(self, activations: str | None) -> Any:
        return kernsmith.from_pretrained(
            self.path, activations=activations, tune="frozen", db=self.store
        )

    def context(self, capacity: int, sequences: int = 1, **how: bool) -> llama.Context:
        return llama.Context(self.theirs, torch.get_num_threads(), capacity, sequences, **how)

    def contexts(self, capacity: int, sequences: int = 1, **how: bool) -> list[llama.Context]:
        """With flash attention and without: which is faster on a CPU depends on the work."""
        return [self.context(capacity, sequences, flash_attention=x, **how) for x in (True, False)]

    def text(self, sequences: int, length: int) -> llama.Tokens:
        """Passages that follow each other."""
        return np.resize(_text(), (sequences, length)) % self.theirs.vocabulary_size


def generate(model: Any, prompts: llama.Tokens, count: int, **settings: Any) -> llama.Tokens:
    """The new tokens, chosen greedily."""
    ids, greedy = torch.from_numpy(prompts), {"do_sample": False, "eos_token_id": None}
    whole = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, **greedy, **settings
    )
    return np.asarray(whole[:, prompts.shape[1] :])


def check_tokens(tokens: llama.Tokens, logits: llama.Logits) -> None:
    """Ours must be the likeliest by llama.cpp's logits for the same history, or nearly tied with
    it. A token at random falls short of the likeliest by over 4 standard deviations."""
    chosen = np.take_along_axis(logits, tokens[..., None], -1)[..., 0]
    shortfalls = (logits.max(-1) - chosen) / logits.std(-1)
    if not (shortfalls.max() < 1 and np.median(shortfalls) < 0.2):
        raise SystemExit(f"llama.cpp finds our tokens unlikely, by {shortfalls.round(2).tolist()}")
