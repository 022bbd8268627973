"""Turns what users give into what the native module takes."""

import json
import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kernsmith import _core

FilePath = str | os.PathLike[str]
Descriptor = Mapping[str, Any] | bytes | FilePath
Kernels = FilePath | Iterable[FilePath]

_SECONDS = {"": 1.0, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}


@contextmanager
def reading(descriptor: Descriptor) -> Iterator[bytes]:
    """Gives a descriptor's text. Errors in the block name its file, if it has one."""
    if isinstance(descriptor, Mapping):
        yield json.dumps(descriptor, default=_to_json).encode()
    elif isinstance(descriptor, bytes):
        yield descriptor
    elif isinstance(descriptor, str) and "{" in descriptor and not os.path.isfile(descriptor):
        yield descriptor.encode()
    elif isinstance(descriptor, str | os.PathLike):
        with open(descriptor, "rb") as file:
            text = file.read()
        try:
            yield text
        except ValueError as error:
            raise ValueError(f"{os.fspath(descriptor)}: {error}") from None
    else:
        raise TypeError(f"a descriptor is a dict, JSON text or a path, not {kind_of(descriptor)}")


def snapshot(kernels: Kernels) -> bytes:
    """Reads kernel files, and all that they name."""
    paths = []
    for path in [kernels] if isinstance(kernels, str | os.PathLike | Mapping) else kernels:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"a kernel is the path of a kernel file, not {kind_of(path)}")
        paths.append(os.fsencode(path))
    return _core.snapshot(paths)


def _to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a descriptor cannot hold {kind_of(value)}: {value!r}")


def kind_of(value: object) -> str:
    return "None" if value is None else type(value).__name__


def store_path(db: FilePath | None) -> str:
    return "" if db is None else os.path.abspath(db)


def dim_values(dims: Mapping[str, int]) -> dict[str, int]:
    values = {}
    for name, value in dims.items():
        if not hasattr(value, "__index__"):
            raise TypeError(f"dim {name!r} must be an integer, not {kind_of(value)}")
        values[name] = operator.index(value)
        if values[name].bit_length() > 63:
            raise ValueError(f"dim {name!r} is {value}, which does not fit int64")
    return values


def stream_handle(stream: Any) -> int:
    """The CUstream of cuda.core's, PyTorch's or CuPy's stream, or that number itself."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or handle < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle


def to_seconds(budget: float | str) -> float:
    """Takes seconds, or text as the command does."""
    seconds = 0.0
    if not isinstance(budget, str):
        seconds = float(budget)
    elif match := re.fullmatch(r"(\d+\.?\d*|\.\d+)(|ms|s|m|h)", budget):
        seconds = float(match[1]) * _SECONDS[match[2]]
    if not 0 < seconds < float("inf"):
        raise ValueError(f"budget {budget!r} is not a time such as 0.5, '500ms', '20s' or '2m'")
    return seconds
