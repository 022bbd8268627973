"""PyTorch's own weight-only products, which torchao and others call."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kernsmith.backend.libraries import Decompositions, by_name

aten = torch.ops.aten


def decompositions() -> Decompositions:
    products = by_name(aten, _weight_int8pack_mm, _weight_int4pack_mm_for_cpu)
    return {**products, aten.dequantize.self: _dequantize}


def _dequantize(x: Tensor) -> Any:
    return NotImplemented if x.is_quantized else x.float()


def _weight_int8pack_mm(x: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
    return F.linear(x, (weight.float() * scale[:, None]).to(x.dtype))


def _weight_int4pack_mm_for_cpu(x: Tensor, packed: Tensor, group: int, affine: Tensor) -> Any:
    if (layout := _int4_layout()) is None:
        return NotImplemented
    codes = torch.unflatten(_int4_codes(packed, *layout), 1, (-1, group))
    scale, zero = torch.split(affine.transpose(0, 1).float(), 1, -1)
    weight = ((codes.float() - 8) * scale + zero).flatten(1).to(affine.dtype)
    # The op takes one dtype for both, but quanto widens the activations while it is traced.
    return F.linear(x.to(affine.dtype), weight)


def _int4_codes(packed: Tensor, height: int, is_halved: bool) -> Tensor:
    """The rows lie in panels, depth outermost. A byte holds two rows: neighbours, or if the panel
    is whole and `is_halved`, one from each of its halves."""
    rows, depth = packed.shape[0], 2 * packed.shape[1]

    def unpack(part: Tensor, height: int, is_halved: bool) -> Tensor:
        pairs = part.reshape(-1, depth, height // 2).transpose(1, 2)
        return torch.stack([pairs & 15, pairs >> 4], 1 if is_halved else 2).reshape(-1, depth)

    whole = rows - rows % height
    parts = [unpack(packed[:whole], height, is_halved)] if whole else []
    if whole < rows:
        parts.append(unpack(packed[whole:], rows - whole, False))
    return torch.cat(parts)


@functools.cache
def _int4_layout() -> tuple[int, bool] | None:
    """It is private to PyTorch, and depends on the processor. So we pack a matrix, and look."""
    with _disable_current_modes(), torch.device("cpu"):
        codes = torch.randint(16, (144, 32), dtype=torch.int32, generator=torch.Generator())
        packed = aten._convert_weight_to_int4pack_for_cpu(codes, 1)
        known = ((height, is_halved) for height in (64, 32, 16) for is_halved in (True, False))
        return next((x for x in known if torch.equal(_int4_codes(packed, *x).int(), codes)), None)
