"""optimum-quanto."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kernsmith.backend.libraries import Decompositions, by_name


def decompositions() -> Decompositions:
    return by_name(torch.ops.quanto, unpack, qbytes_mm, quantize_symmetric)


def unpack(packed: Tensor, bits: int) -> Tensor:
    return torch.cat([(packed >> shift) & ((1 << bits) - 1) for shift in range(0, 8, bits)])


def qbytes_mm(x: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
    if x.dtype == weight.dtype == torch.int8:
        sums = torch._int_mm(x.reshape(-1, x.shape[-1]), weight.T)
        return (sums.float() * scale.t()).to(scale.dtype).view(*x.shape[:-1], weight.shape[0])
    return F.linear(x.to(scale.dtype), weight.to(scale.dtype) * scale)


def quantize_symmetric(x: Tensor, dtype: torch.dtype, axis: int | None, scale: Tensor) -> Tensor:
    if dtype.is_floating_point:
        return (x / scale).clamp(torch.finfo(dtype).min, torch.finfo(dtype).max).to(dtype)
    return (x / scale).round().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)
