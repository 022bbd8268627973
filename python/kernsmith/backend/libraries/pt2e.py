"""The ops that torchao's PT2E flow puts around a quantised layer."""

import torch
from torch import Tensor

from kernsmith.backend.libraries import Decompositions

Number = Tensor | float


def decompositions() -> Decompositions:
    ops = torch.ops.quantized_decomposed
    return {
        ops.quantize_per_tensor.default: quantize,
        ops.quantize_per_tensor.tensor: quantize,
        ops.dequantize_per_tensor.default: dequantize,
        ops.dequantize_per_tensor.tensor: dequantize,
        ops.quantize_per_channel.default: quantize_per_channel,
        ops.dequantize_per_channel.default: dequantize_per_channel,
    }


def quantize(
    x: Tensor, scale: Number, zero: Number, least: int, most: int, dtype: torch.dtype
) -> Tensor:
    return ((x.float() * (1.0 / scale)).round() + zero).clamp(least, most).to(dtype)


def dequantize(
    codes: Tensor, scale: Number, zero: Number, *_: object, out_dtype: torch.dtype | None = None
) -> Tensor:
    return (codes.to(out_dtype or torch.float32) - zero) * scale


def _along(axis: int, x: Tensor, values: Tensor) -> Tensor:
    return values.view([-1 if each == axis % x.dim() else 1 for each in range(x.dim())])


def quantize_per_channel(
    x: Tensor, scales: Tensor, zeros: Tensor, axis: int, least: int, most: int, dtype: torch.dtype
) -> Tensor:
    return quantize(x, _along(axis, x, scales), _along(axis, x, zeros), least, most, dtype)


def dequantize_per_channel(
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    axis: int,
    *_: object,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    levels = codes if zeros is None else codes - _along(axis, codes, zeros)
    return (levels * _along(axis, codes, scales)).to(out_dtype or torch.float32)
