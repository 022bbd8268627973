"""The pieces that several formats share."""

import torch
from torch import Tensor

_E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
E2M1 = (*_E2M1_MAGNITUDES, *(-each for each in _E2M1_MAGNITUDES))


def fields(words: Tensor, bits: int, dim: int = -1) -> Tensor:
    """Each word's fields, lowest first, along a new axis at `dim`, which is negative."""
    shifts = torch.arange(0, 8 * words.itemsize, bits, dtype=words.dtype)
    return words.unsqueeze(dim) >> shifts.view(-1, *[1] * (-1 - dim)) & (1 << bits) - 1
