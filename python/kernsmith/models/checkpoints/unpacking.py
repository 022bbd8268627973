"""The tensor code that several formats share."""

import torch
import torch.nn.functional as F
from torch import Tensor

_E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
E2M1 = (*_E2M1_MAGNITUDES, *(-each for each in _E2M1_MAGNITUDES))


def fields(words: Tensor, bits: int, dim: int = -1) -> Tensor:
    """Each word's fields, lowest first, along a new axis at `dim`, which is negative."""
    shifts = torch.arange(0, 8 * words.itemsize, bits, dtype=words.dtype)
    return words.unsqueeze(dim) >> shifts.view(-1, *[1] * (-1 - dim)) & (1 << bits) - 1


def e2m1(packed: Tensor) -> Tensor:
    """Neighbours share a byte, the first in its low half."""
    return torch.tensor(E2M1)[fields(packed, 4).flatten(-2).int()]


def bit_stream(words: Tensor, bits: int, dim: int = -1) -> Tensor:
    """The fields of int32 words, along -1 or -2. Odd widths run on from word to word."""
    if 32 % bits == 0:
        return fields(words, bits, dim).flatten(dim - 1, dim)
    if dim == -2:
        return bit_stream(words.T, bits).T
    if lacking := -words.shape[-1] % bits:
        words = F.pad(words, (0, lacking))
    runs = torch.unflatten(words, -1, (-1, bits)).long() & 0xFFFFFFFF
    starts = torch.arange(32) * bits
    pairs = runs[..., starts // 32] | runs[..., (starts + bits - 1) // 32] << 32
    return (pairs >> starts % 32 & (1 << bits) - 1).int().flatten(-2)


def spread(values: Tensor, tile: tuple[int, int], like: Tensor) -> Tensor:
    """From a value for each tile of a matrix to one for each element. Edge tiles may be partial."""
    for dim, size in enumerate(tile):
        if size > 1 and values.shape[dim] > 1:
            values = values.repeat_interleave(size, dim).narrow(dim, 0, like.shape[dim])
    return values


def scale_values(scale: Tensor) -> Tensor:
    """A scale that is a byte is an exponent, as in the MX formats."""
    return torch.exp2(scale.float() - 127) if scale.dtype == torch.uint8 else scale.float()


def scaled(
    codes: Tensor, scale: Tensor, zero: Tensor | None = None, *, tile: tuple[int, int]
) -> Tensor:
    if zero is not None:
        wide = torch.float32 if codes.is_floating_point() else torch.int32
        codes = codes.to(wide) - spread(zero.to(wide), tile, codes)
    return codes.float() * spread(scale_values(scale), tile, codes)


def reordered(x: Tensor, order: Tensor | None = None, dim: int = -1) -> Tensor:
    """With two axes, `order` has one for each row."""
    if order is None:
        return x
    return x.index_select(dim, order) if order.ndim == 1 else x.gather(dim, order.long())
