"""Files as tensors, with nothing read or copied."""

import math
import mmap
import warnings
from typing import Any

import numpy
import torch
from torch import Tensor


class MappedFiles:
    """The mappings are read-only, so a program may read them in place, or drop their pages."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[mmap.mmap, Tensor]] = {}

    def tensor(self, path: str, offset: int, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
        if path not in self._files:
            with open(path, "rb") as file:
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._files[path] = mapping, _view(mapping, 0, torch.uint8, len(mapping))
        if 0 in shape:
            return torch.empty(shape, dtype=dtype, device="cpu")
        return _view(self._files[path][0], offset, dtype, math.prod(shape)).view(shape)

    def array(self, tensor: Tensor) -> Any:
        """What to give a program as a constant: a tensor cannot say that it is read-only."""
        for mapping, whole in self._files.values():
            if 0 <= (offset := tensor.data_ptr() - whole.data_ptr()) < len(mapping):
                dtype = _NUMPY.get(tensor.dtype, f"u{tensor.itemsize}")
                strides = [stride * tensor.itemsize for stride in tensor.stride()]
                return numpy.ndarray(tensor.shape, dtype, mapping, offset, strides)
        return tensor


# Any other is held as the unsigned integer of its width.
_NUMPY = {
    getattr(torch, name): name
    for name in ("bool", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
}


def _view(mapping: mmap.mmap, offset: int, dtype: torch.dtype, count: int) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given buffer is not writable")
        return torch.frombuffer(mapping, dtype=dtype, count=count, offset=offset)
