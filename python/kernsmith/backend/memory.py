"""What regions ask of PyTorch's allocator."""

import functools
from collections.abc import Callable

import torch
from torch._C._dynamo.guards import _empty_strided_cpu  # type: ignore[attr-defined]

from kernsmith.backend.faults import alarm

Sizes = tuple[int, ...]


class Memory:
    byte = torch.uint8

    def __init__(self, device: torch.device, *, asserts: bool = True) -> None:
        """Unless it `asserts`, a later call raises a GPU's fault, and the GPU stays usable."""

        def allocate_on_gpu(shape: Sizes, strides: Sizes, dtype: torch.dtype) -> torch.Tensor:
            return torch.empty_strided(shape, strides, dtype=dtype, device=device)

        self.gpu = device.index if device.type == "cuda" else None
        self.alarm = functools.partial(alarm, device) if asserts and self.gpu is not None else None
        # On the CPU, passing the dispatcher by halves the cost of a small call.
        self.allocate: Callable[[Sizes, Sizes, torch.dtype], torch.Tensor] = (
            _empty_strided_cpu if self.gpu is None else allocate_on_gpu
        )

    def conform(self, tensor: torch.Tensor, strides: Sizes, dtype: str) -> torch.Tensor:
        copy = self.allocate(tuple(tensor.shape), strides, getattr(torch, dtype))
        if 0 not in strides:
            return copy.copy_(tensor)
        # An expanded tensor that is saved for the backward pass may come back dense from a hook.
        distinct = tuple(slice(None if stride else 1) for stride in strides)
        copy[distinct] = tensor[distinct]
        is_whole = (copy == tensor.to(copy.dtype)) | tensor.isnan()
        torch._assert_async(is_whole.all(), "a tensor was traced as expanded, but is not")
        return copy
