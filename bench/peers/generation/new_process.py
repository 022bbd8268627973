"""Loads a model and generates, in a process that has done nothing but one import."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import resident

NEW_TOKENS = 32

# From a file, a prompt and a store, calls its last argument with each new token.
Generate = Callable[[str, list[int], str, Callable[[int], None]], None]


def import_kernsmith(threads: int) -> Generate:
    import torch
    from kernsmith import from_pretrained

    torch.set_num_threads(threads)

    def generate(path: str, prompt: list[int], store: str, emit: Callable[[int], None]) -> None:
        class Streamer:
            def put(self, tokens: torch.Tensor) -> None:
                if tokens.ndim == 1:  # The prompt has two dimensions.
                    emit(int(tokens))

            def end(self) -> None: ...

        model: Any = from_pretrained(path, activations="int8", tune="frozen", db=store)
        greedy = {"do_sample": False, "eos_token_id": None, "max_new_tokens": NEW_TOKENS}
        ids = torch.tensor([prompt])
        model.generate(ids, attention_mask=torch.ones_like(ids), streamer=Streamer(), **greedy)

    return generate


def import_llama_cpp(threads: int) -> Generate:
    from pathlib import Path

    import numpy as np

    from generation import llama

    def generate(path: str, prompt: list[int], _: str, emit: Callable[[int], None]) -> None:
        context = llama.Context(llama.Model(Path(path)), threads, len(prompt) + NEW_TOKENS)
        tokens = np.array([prompt])
        for _count in range(NEW_TOKENS):
            tokens = context.feed(tokens).argmax(-1, keepdims=True)
            emit(tokens.item())

    return generate


def main() -> None:
    who, threads, *arguments = json.load(sys.stdin)
    generate = {"Kernsmith": import_kernsmith, "llama.cpp": import_llama_cpp}[who](threads)
    path, prompt, store = arguments
    tokens: list[int] = []
    times: list[float] = []

    def emit(token: int) -> None:
        times.append(time.perf_counter() - start)
        tokens.append(token)

    imports, start = resident.reset_peak(), time.perf_counter()
    generate(path, prompt, store, emit)
    print(json.dumps({"tokens": tokens, "times": times, "memory": resident.peak() - imports}))


if __name__ == "__main__":
    main()
