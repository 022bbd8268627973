"""What `activations="int8"` does to a layer's input: llama.cpp's Q8_0, with float32 scales."""

import torch
from torch import Tensor

BLOCK = 32


def quantize_to_int8(x: Tensor) -> Tensor:
    """A block with a value that is not finite gets a scale that is not, and so do its products."""
    blocks = torch.unflatten(x.float(), -1, (-1, BLOCK))
    scale = blocks.abs().amax(-1, keepdim=True) / 127
    divisor = scale.clamp_min(torch.finfo(torch.float32).tiny)  # For a block of zeros.
    codes = (blocks / divisor).round().clamp(-127, 127).to(torch.int8)
    return (codes.float() * scale).flatten(-2).to(x.dtype)
