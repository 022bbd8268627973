"""Readers of checkpoints, which give each parameter as its stored tensors and a dequantiser."""
