"""Pretrained language models, each as one program. docs/models.md describes them."""
