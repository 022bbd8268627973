"""Answers a question with a pretrained model, whose weights stay as its checkpoint stores them.

python examples/chat.py "Why is the sky blue?"
python examples/chat.py "Why is the sky blue?" --model models --gguf-file Q4_0.gguf --int8
"""

import argparse
from typing import Any

import kernsmith
from transformers import AutoTokenizer, TextStreamer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder"
    )
    parser.add_argument("--gguf-file", help="one of its files")
    parser.add_argument("--int8", action="store_true", help="quantise activations too")
    parser.add_argument("--tokens", type=int, default=64)
    settings = parser.parse_args()

    model = kernsmith.from_pretrained(
        settings.model, settings.gguf_file, activations="int8" if settings.int8 else None
    )
    tokenizer: Any = AutoTokenizer.from_pretrained(settings.model, gguf_file=settings.gguf_file)
    chat = [{"role": "user", "content": settings.question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    model.generate(**prompt.to(model.device), max_new_tokens=settings.tokens, streamer=streamer)


if __name__ == "__main__":
    main()
