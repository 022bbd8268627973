"""Pretrained language models, each as one program. docs/run-a-checkpoint.md describes them."""
