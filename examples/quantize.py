"""Quantises a language model to 4 bits in plain PyTorch, and generates text. Needs `transformers`.

python examples/quantize.py "What is gravity?" --compare
"""

import argparse
import copy
import statistics
import time
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache

GROUP = 64  # Weights that share a scale and a zero.
ROUNDS = 3


class Linear4(nn.Module):
    """Nothing here is Kernsmith's: it finds the fields, and never builds the matrix."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        groups = linear.weight.detach().reshape(linear.out_features, -1, GROUP)
        least, most = groups.aminmax(dim=-1, keepdim=True)
        scale = ((most - least) / 15).clamp(min=1e-6)
        codes = ((groups.float() - least) / scale).round().clamp(0, 15).to(torch.uint8)
        self.packed = nn.Buffer(codes[..., 0::2] | codes[..., 1::2] << 4)
        self.scale, self.zero, self.bias = nn.Buffer(scale), nn.Buffer(least), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        codes = torch.stack([self.packed & 15, self.packed >> 4], dim=-1).flatten(-2)
        weight = codes.to(x.dtype) * self.scale + self.zero
        return F.linear(x, weight.flatten(-2), self.bias)


def quantized(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear) and child.in_features % GROUP == 0:
                setattr(parent, name, Linear4(child))
    return model


class Generator:
    """Reads the prompt eagerly, and compiles the step that gives each further token."""

    def __init__(self, model: Any, prompt: Tensor, count: int, **compiler: Any) -> None:
        self.model, self.prompt, self.count = model, prompt, count
        self.cache = StaticCache(config=model.config, max_cache_len=prompt.size(1) + count)
        self.compiled_step = torch.compile(self.step, fullgraph=True, dynamic=False, **compiler)

    def step(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.model(tokens, cache=self.cache, logits_to_keep=1).logits
        return logits.argmax(-1)

    def run(self) -> tuple[list[int], float]:
        """The tokens, and how many the compiled step gave in a second."""
        self.cache.reset()
        token = self.step(self.prompt)
        tokens, start = [int(token)], time.perf_counter()
        while len(tokens) < self.count:
            token = self.compiled_step(token)
            tokens.append(int(token))
        return tokens, (self.count - 1) / (time.perf_counter() - start)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="What is gravity?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--tune", default="background", help="`now` searches for a minute first")
    parser.add_argument("--compare", action="store_true", help="also run Inductor, which is slow")
    settings = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer: Any = AutoTokenizer.from_pretrained(settings.model)
    model: Any = AutoModelForCausalLM.from_pretrained(settings.model, dtype=torch.bfloat16)
    model = copy.deepcopy(model.to(device))  # A checkpoint's mapped weights may be misaligned.
    chat = [{"role": "user", "content": settings.question}]
    encoded = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    job = encoded["input_ids"].to(device), max(settings.tokens, 2)

    small, options = quantized(model), {"tune": settings.tune, "budget": "1m"}
    generators = {"Kernsmith, 4 bits": Generator(small, *job, backend="kernsmith", options=options)}
    if settings.compare:
        generators["Inductor, 4 bits"] = Generator(small, *job)
        generators["Inductor, 16 bits"] = Generator(model, *job)

    for name, generator in generators.items():
        answer, *_ = tokenizer.decode(generator.run()[0]).split(tokenizer.eos_token)
        print(f"{name}: {answer}\n", flush=True)
    rounds = [[generator.run()[1] for generator in generators.values()] for _ in range(ROUNDS)]
    for name, speeds in zip(generators, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(speeds):.1f} tokens a second")


if __name__ == "__main__":
    main()
