"""bitsandbytes: NF4 and FP4, and the part of LLM.int8() whose sizes do not depend on data."""

import functools
import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kernsmith.backend.libraries import Decompositions, by_name

_NESTED_BLOCK = 256  # The 8-bit scales that share a scale of their own.
_PANEL = 32  # The rows that are interleaved for the CPU's gemv.


def decompositions() -> Decompositions:
    four_bits = dequantize_blockwise, dequantize_4bit, gemm_4bit, gemv_4bit
    eight_bits = int8_vectorwise_quant, int8_linear_matmul, int8_mm_dequant, int8_scaled_mm
    return by_name(torch.ops.bitsandbytes, *four_bits, *eight_bits)


def nibbles(packed: Tensor) -> Tensor:
    """The high one is first. The bytes may be held in any dtype."""
    pairs = packed.reshape(-1).view(torch.uint8)
    return torch.stack([pairs >> 4, pairs & 15], -1).flatten()


def blockwise(codes: Tensor, absmax: Tensor, levels: Tensor, block: int) -> Tensor:
    """The last block may be partial."""
    values = levels[codes.flatten().int()]
    return values * absmax.reshape(-1).repeat_interleave(block)[: values.shape[0]]


def dequantize_blockwise(
    codes: Tensor, absmax: Tensor, levels: Tensor, block: int, dtype: torch.dtype
) -> Tensor:
    return blockwise(codes, absmax, levels, block).view(codes.shape).to(dtype)


def dequantize_4bit(
    packed: Tensor, absmax: Tensor, block: int, kind: str, shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    # `torch.tensor` would add an in-place op, which a functional graph cannot hold.
    levels = torch.as_tensor(_levels(kind), dtype=torch.float32, device=packed.device)
    return dequantize_blockwise(_codes(packed, shape), absmax, levels, block, dtype)


def gemm_4bit(
    x: Tensor,
    packed: Tensor,
    shape: Sequence[int],
    absmax: Tensor,
    block: int,
    kind: str,
    bias: Tensor | None = None,
    absmax_8bit: Tensor | None = None,
    absmax_code: Any = None,
    absmax_offset: Any = None,
) -> Tensor:
    if absmax_8bit is not None:
        nested = dequantize_blockwise(
            absmax_8bit, absmax, absmax_code, _NESTED_BLOCK, torch.float32
        )
        absmax = nested + absmax_offset
    return F.linear(x, dequantize_4bit(packed, absmax, block, kind, shape, x.dtype), bias)


def gemv_4bit(
    x: Tensor, packed: Tensor, shape: Sequence[int], absmax: Tensor, levels: Tensor, block: int
) -> Tensor:
    if x.is_cpu and _functional().has_avx512bf16():
        # On these processors a layer repacks its weights for this op, and transposes their scales.
        panels = packed.reshape(-1).view(torch.uint8).view(-1, shape[1] // 2, _PANEL // 2, 2)
        codes = torch.cat([panels & 15, panels >> 4], 2).transpose(1, 2).reshape(shape)
        absmax = absmax.T
    else:
        codes = _codes(packed, shape)
    return F.linear(x, dequantize_blockwise(codes, absmax, levels, block, x.dtype))


def int8_vectorwise_quant(x: Tensor, threshold: float = 0.0) -> Any:
    if threshold > 0:  # It lists the columns that hold outliers.
        return NotImplemented
    absmax = x.abs().amax(-1).float()
    return (x * (127 / absmax[..., None])).round().to(torch.int8), absmax.flatten(), None


def int8_linear_matmul(x: Tensor, weight: Tensor) -> Tensor:
    return torch._int_mm(x.reshape(-1, x.shape[-1]), weight.T).view(*x.shape[:-1], weight.shape[0])


def int8_mm_dequant(
    sums: Tensor,
    row_absmax: Tensor,
    column_absmax: Tensor,
    dtype: torch.dtype | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    scale = row_absmax.view(*sums.shape[:-1], 1) * column_absmax.flatten()
    result = sums * scale * (1 / 127**2)
    return (result if bias is None else result + bias).to(dtype or torch.float16)


def int8_scaled_mm(
    x: Tensor,
    weight: Tensor,
    row_absmax: Tensor,
    column_absmax: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    return int8_mm_dequant(int8_linear_matmul(x, weight), row_absmax, column_absmax, dtype, bias)


def _functional() -> Any:
    """Imported late, since a checkpoint in these formats loads without the library."""
    return import_module("bitsandbytes.functional")


@functools.cache
def _levels(kind: str) -> list[float]:
    with _disable_current_modes():
        return list(_functional().get_4bit_type(kind, device="cpu").tolist())


def _codes(packed: Tensor, shape: Sequence[int]) -> Tensor:
    """The bytes may be padded to a whole element of the dtype that holds them."""
    return nibbles(packed)[: math.prod(shape)].view(shape)
