"""What a format is, and the pieces that several share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

Stored = tuple[Tensor, ...]


@dataclass(frozen=True)
class Format:
    name: str
    # From the stored tensors to the N x K weights, in any shape that keeps their order.
    dequantize: Callable[..., Tensor]
    # From N and K to random stored tensors, all of whose weights are finite.
    make: Callable[[int, int], Stored]
    k_step: int  # K is a multiple of it.
    n_step: int = 1

    def linear(self, x: Tensor, *stored: Tensor) -> Tensor:
        return F.linear(x, self.dequantize(*stored).reshape(-1, x.shape[-1]).to(x.dtype))


def random_bytes(*shape: int) -> Tensor:
    return torch.randint(256, shape, dtype=torch.uint8)


def random_words(*shape: int) -> Tensor:
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def random_scales(*shape: int, dtype: torch.dtype = torch.float16) -> Tensor:
    return ((torch.rand(shape) + 0.5) / 64).to(dtype)
