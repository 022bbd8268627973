"""Generates text from a pretrained GPT-2, eagerly and through Kernsmith. Needs `transformers`.

python examples/generate.py "The quickest way to" --model distilbert/distilgpt2
"""

import argparse
import sys
from typing import Any

import kernsmith
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The quickest way to multiply matrices is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=24)
    settings = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer: Any = AutoTokenizer.from_pretrained(settings.model)
    model: Any = AutoModelForCausalLM.from_pretrained(settings.model)
    model.to(device)
    for weight in model.parameters():
        weight.data = weight.data.clone()  # Those mapped from a checkpoint may be misaligned.
    prompt = tokenizer(settings.prompt, return_tensors="pt").to(device)

    def generate() -> str:
        tokens = model.generate(**prompt, max_new_tokens=settings.tokens, do_sample=False)
        return str(tokenizer.decode(tokens[0]))

    eager = generate()
    model.forward = torch.compile(model.forward, backend="kernsmith")
    compiled = generate()

    print(f"eager:     {eager!r}\nkernsmith: {compiled!r}\n{kernsmith.stats()}")
    return int(compiled != eager)


if __name__ == "__main__":
    sys.exit(main())
