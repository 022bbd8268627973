"""Whole models from GGUF files: `kernsmith.from_pretrained` beside llama.cpp."""
