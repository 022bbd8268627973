"""PyTorch's own quantised products, which torchao and others call."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kernsmith.backend.libraries import Decompositions, by_name

aten = torch.ops.aten

_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_BLOCK = 128  # The elements, or the lines, that share a float32 scale.
_MX_BLOCK = 32
_BY_TENSOR_OR_ROW = {0, 1}  # Of `F.ScalingType`.


def decompositions() -> Decompositions:
    products = by_name(
        aten, _weight_int8pack_mm, _weight_int4pack_mm_for_cpu, _scaled_mm, _scaled_mm_v2
    )
    return {**products, aten.dequantize.self: _dequantize}


def _dequantize(x: Tensor) -> Any:
    return NotImplemented if x.is_quantized else x.float()


def _scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Any:
    # Devices disagree on what `scale_result` does.
    if a.dtype not in _FLOAT8 or b.dtype not in _FLOAT8 or scale_result is not None:
        return NotImplemented
    if scale_a.dtype == scale_b.dtype == torch.float32:
        first, second = (x if x.dim() == 2 else x.reshape(1, 1) for x in (scale_a, scale_b))
        scales, block = (first, second.T), _BLOCK
    elif scale_a.dtype == scale_b.dtype == torch.float8_e8m0fnu and torch.version.hip is None:
        scales, block = (_unswizzled(scale_a, a), _unswizzled(scale_b, b.T)), _MX_BLOCK
    else:
        return NotImplemented
    total = _times_blocks(a, scales[0], block) @ _times_blocks(b.T, scales[1], block).T
    return (total if bias is None else total + bias.flatten()).to(out_dtype or a.dtype)


def _scaled_mm_v2(
    a: Tensor,
    b: Tensor,
    scale_a: list[Tensor],
    recipe_a: list[int],
    swizzle_a: list[int],
    scale_b: list[Tensor],
    recipe_b: list[int],
    swizzle_b: list[int],
    bias: Tensor | None,
    out_dtype: torch.dtype | None,
    *_: Any,
    **__: Any,
) -> Any:
    """Its blocks of scales lie in ways that depend on the card, so those stay with the op."""
    if len(scale_a + scale_b) != 2 or not {*recipe_a, *recipe_b} <= _BY_TENSOR_OR_ROW:
        return NotImplemented
    scales = scale_a[0].reshape(-1, 1), scale_b[0].reshape(1, -1)
    return _scaled_mm(a, b, *scales, bias, out_dtype=out_dtype)


def _times_blocks(codes: Tensor, scales: Tensor, block: int) -> Tensor:
    lines, k = codes.shape
    scales = scales.float()
    if scales.size(0) not in (1, lines):
        scales = scales.repeat_interleave(_BLOCK, 0)[:lines]
    if scales.size(1) != 1:
        scales = scales.repeat_interleave(block, 1)[:, :k]
    return codes.float() * scales


def _unswizzled(scales: Tensor, codes: Tensor) -> Tensor:
    """cuBLAS keeps MX scales in tiles of 128 lines by 4 blocks, with every 32nd line together."""
    lines, k = codes.shape
    tiles = scales.reshape((lines + 127) // 128, (k + 127) // 128, 32, 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten(0, 2).flatten(1)[:lines]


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
    """The rows lie in panels, K outermost. A byte holds two rows: neighbours, or if the panel
    is whole and `is_halved`, one from each of its halves."""
    rows, k = packed.shape[0], 2 * packed.shape[1]

    def unpack(part: Tensor, height: int, is_halved: bool) -> Tensor:
        pairs = part.reshape(-1, k, height // 2).transpose(1, 2)
        return torch.stack([pairs & 15, pairs >> 4], 1 if is_halved else 2).reshape(-1, k)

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
