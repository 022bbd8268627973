"""What regions ask of PyTorch's allocator."""

from collections.abc import Callable

import torch
from torch._C._dynamo.guards import _empty_strided_cpu  # type: ignore[attr-defined]

Sizes = tuple[int, ...]


class Memory:
    byte = torch.uint8

    def __init__(self, device: torch.device) -> None:
        def allocate_on_gpu(shape: Sizes, strides: Sizes, dtype: torch.dtype) -> torch.Tensor:
            return torch.empty_strided(shape, strides, dtype=dtype, device=device)

        self.gpu = device.index if device.type == "cuda" else None
        # On the CPU, passing the dispatcher by halves the cost of a small call.
        self.allocate: Callable[[Sizes, Sizes, torch.dtype], torch.Tensor] = (
            _empty_strided_cpu if self.gpu is None else allocate_on_gpu
        )

    def conform(self, tensor: torch.Tensor, strides: Sizes, dtype: str) -> torch.Tensor:
        return self.allocate(tuple(tensor.shape), strides, getattr(torch, dtype)).copy_(tensor)
