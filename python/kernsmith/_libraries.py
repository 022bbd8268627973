"""What each array library does its own way. None is imported until its arrays are met."""

import functools
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# A shape, strides in elements or None if it is contiguous, and a dtype.
Layout = tuple[tuple[int, ...], tuple[int, ...] | None, str]
# A DLPack capsule, and the array's dtype if the capsule cannot tell it.
Exported = tuple[object, str | None]

_ON_GPU = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged.
_LEGACY_STREAM = 1  # DLPack's number for stream 0.


class Library:
    """Any library that speaks DLPack."""

    def current_stream(self, array: Any) -> int | None:
        """Where the library would queue work on a GPU array, if that is known."""
        return None

    def export(self, array: Any, stream: int | None, written: bool) -> Exported:
        options = {}
        if array.__dlpack_device__()[0] in _ON_GPU:
            options["stream"] = stream or _LEGACY_STREAM
        try:
            return array.__dlpack__(max_version=(1, 1), **options), None
        except TypeError:  # It is older than DLPack 1.
            return array.__dlpack__(**options), None

    def empty(self, like: Any, layout: Layout) -> Any:
        """A new array on the device of `like`. With None, the memory is ours, and is adopted."""
        return None

    def adopt(self, like: Any, array: object) -> Any:
        namespace = like.__array_namespace__() if hasattr(like, "__array_namespace__") else None
        package = sys.modules.get(type(like).__module__.partition(".")[0])
        for owner in (namespace, type(like), package):
            if owner is not None and hasattr(owner, "from_dlpack"):
                return owner.from_dlpack(array)
        return array


class Immutable(Library):
    """Its capsules do not say that they are read-only."""

    def export(self, array: Any, stream: int | None, written: bool) -> Exported:
        if written:
            raise ValueError("it is written, but its library's arrays are immutable")
        return super().export(array, stream, written)


class NumPy(Library):
    def __init__(self, module: Any) -> None:
        self._module = module

    def export(self, array: Any, stream: int | None, written: bool) -> Exported:
        dtype = array.dtype
        if written and not getattr(array.flags, "writeable", True):
            raise ValueError("it is written, but is read-only")
        if dtype.kind not in "biuf" and dtype.name not in _ML_DTYPES:
            raise ValueError(f"Kernsmith lacks its dtype, {dtype}")
        array = self._module.asarray(array)
        if not dtype.isnative or any(stride % dtype.itemsize for stride in array.strides):
            if written:
                raise ValueError("it is written, but is byte-swapped or lies in packed records")
            array = array.astype(dtype.newbyteorder("="), order="C")
        if dtype.isbuiltin != 2:
            return super().export(array, stream, written)
        # DLPack does not carry the types that another package defines.
        return super().export(array.view(f"u{dtype.itemsize}"), stream, written)[0], dtype.name

    def empty(self, like: Any, layout: Layout) -> Any:
        shape, strides, name = layout
        dtype = _ml_dtype(name) if name in _ML_DTYPES else "uint8" if name == _PAIRS else name
        if strides is None or 0 in shape:
            return self._module.empty(shape, dtype)
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        memory = self._module.empty(last + 1, dtype)
        # Both libraries take the memory, and then strides in bytes, under different names.
        return self._view(memory, shape, tuple(stride * memory.itemsize for stride in strides))

    def _view(self, memory: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        return self._module.ndarray(shape, memory.dtype, memory.view("u1"), strides=strides)


class CuPy(NumPy):
    def current_stream(self, array: Any) -> int | None:
        with array.device:
            return int(self._module.cuda.get_current_stream().ptr)

    def export(self, array: Any, stream: int | None, written: bool) -> Exported:
        with array.device:
            return super().export(array, stream, written)

    def empty(self, like: Any, layout: Layout) -> Any:
        with like.device:
            return super().empty(like, layout)

    def _view(self, memory: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        return self._module.ndarray(shape, memory.dtype, memory.data, strides=strides)


class Torch(Library):
    def __init__(self, module: Any) -> None:
        self._torch = module

    def current_stream(self, array: Any) -> int | None:
        if not array.is_cuda:
            return None
        return int(self._torch.cuda.current_stream(array.device).cuda_stream)

    def export(self, array: Any, stream: int | None, written: bool) -> Exported:
        if array.requires_grad:
            if self._torch.is_grad_enabled():
                raise ValueError("it requires a gradient: detach it, or use torch.no_grad()")
            array = array.detach()
        if array.is_neg():  # A capsule would lose the sign.
            if written:
                raise ValueError("it is written, but is a negated view")
            array = array.resolve_neg()
        if written:
            self._torch.autograd.graph.increment_version(array)
        if not array.is_cuda:
            return array.__dlpack__(max_version=(1, 1)), None
        with self._torch.cuda.device(array.device):
            return super().export(array, stream, written)

    def empty(self, like: Any, layout: Layout) -> Any:
        shape, strides, name = layout
        dtype = getattr(self._torch, name)
        if strides is None:
            return self._torch.empty(shape, dtype=dtype, device=like.device)
        return self._torch.empty_strided(shape, strides, dtype=dtype, device=like.device)


_ML_DTYPES = frozenset({"bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"})
_PAIRS = "float4_e2m1fn_x2"  # NumPy has no type for two in a byte, so it holds them as uint8.
_LIBRARIES = {"numpy": NumPy, "cupy": CuPy, "torch": Torch}


def _ml_dtype(name: str) -> Any:
    try:
        return getattr(import_module("ml_dtypes"), name)
    except ModuleNotFoundError:
        raise ValueError(f"NumPy and CuPy need `pip install ml_dtypes` for {name}") from None


@functools.cache
def _library_of(package: str) -> Library:
    if package in _LIBRARIES:
        return _LIBRARIES[package](import_module(package))
    return Immutable() if package in ("jax", "jaxlib", "tensorflow") else Library()


@functools.lru_cache(maxsize=256)
def library_for(kind: type) -> Library:
    """The library of a type of array. That of None is for calls that have no array."""
    if kind is type(None):
        return _library_of("numpy" if find_spec("numpy") else "")
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    return _library_of(next((name for name in packages if name in _LIBRARIES), packages[0]))


@functools.lru_cache(maxsize=256)
def is_array_type(kind: type) -> bool:
    numpy = sys.modules.get("numpy")
    return hasattr(kind, "__dlpack__") or (numpy is not None and issubclass(kind, numpy.generic))


def is_array(value: object) -> bool:
    kind: type = type(value)
    return is_array_type(kind)
