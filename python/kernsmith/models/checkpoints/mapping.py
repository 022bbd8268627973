"""Files as tensors, with nothing read or copied but what must be stacked."""

import math
import mmap
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

_ALIGNMENT = 64


class MappedFiles:
    """The mappings are read-only, so a program may read them in place, or drop their pages."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[mmap.mmap, Tensor]] = {}
        self._stacks: dict[Tensor, Sequence[Tensor]] = {}

    def tensor(self, path: str, offset: int, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
        if path not in self._files:
            with open(path, "rb") as file:
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._files[path] = mapping, _view(mapping, 0, torch.uint8, len(mapping))
        if 0 in shape:
            return torch.empty(shape, dtype=dtype, device="cpu")
        return _view(self._files[path][0], offset, dtype, math.prod(shape)).view(shape)

    def stack(self, parts: Sequence[Tensor]) -> Tensor:
        """A tensor with no data, which stands for their stack until `arrays` makes that."""
        stand_in = torch.empty(len(parts), *parts[0].shape, dtype=parts[0].dtype, device="meta")
        self._stacks[stand_in] = parts
        return stand_in

    def arrays(self, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        """What to give a program as constants: a tensor cannot say that it is read-only."""
        stacks = {name: x for name, x in tensors.items() if x in self._stacks}
        made = self._write_stacks(stacks) if stacks else {}
        return {name: made[name] if name in made else self._array(x) for name, x in tensors.items()}

    def _array(self, tensor: Tensor) -> Any:
        for mapping, whole in self._files.values():
            if 0 <= (offset := tensor.data_ptr() - whole.data_ptr()) < len(mapping):
                return _array_at(mapping, offset, tensor)
        return tensor

    def _write_stacks(self, stacks: Mapping[str, Tensor]) -> dict[str, Any]:
        """To a file, so that they are not all in memory beside their repacked copies."""
        offsets = {}
        with tempfile.TemporaryFile() as file:
            for name, stand_in in stacks.items():
                offsets[name] = file.seek(-file.tell() % _ALIGNMENT, 1)
                for part in self._stacks[stand_in]:
                    file.write(part.reshape(-1).view(torch.uint8).numpy().data)
                for source, _ in self._files.values():
                    source.madvise(mmap.MADV_DONTNEED)
            file.flush()
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return {name: _array_at(mapping, offsets[name], x) for name, x in stacks.items()}


# Any other is held as the unsigned integer of its width.
_NUMPY = {
    getattr(torch, name): name
    for name in ("bool", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
}


def _array_at(mapping: mmap.mmap, offset: int, like: Tensor) -> Any:
    dtype = _NUMPY.get(like.dtype, f"u{like.itemsize}")
    strides = [stride * like.itemsize for stride in like.stride()]
    return numpy.ndarray(like.shape, dtype, mapping, offset, strides)


def _view(mapping: mmap.mmap, offset: int, dtype: torch.dtype, count: int) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given buffer is not writable")
        return torch.frombuffer(mapping, dtype=dtype, count=count, offset=offset)
