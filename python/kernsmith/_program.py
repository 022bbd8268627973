"""Descriptors as functions on arrays."""

from collections.abc import Mapping
from typing import Any, TypedDict

from kernsmith import _core
from kernsmith._libraries import is_array, is_array_type, library_for
from kernsmith._matching import match
from kernsmith._options import Descriptor, FilePath, dim_values, reading, store_path, stream_handle


class Stats(TypedDict):
    kernels: int
    compiles: int  # Binaries that a compiler made.
    cache_hits: int  # Binaries that came from the store.
    tuned: int  # Kernels that had a tuned config in their latest call.
    launches: int


class Program:
    """A descriptor, compiled for one device by `compile`. Any number of threads may call it."""

    def __init__(self, text: bytes, device: str, db: str, frozen: bool, /) -> None:
        self._native = _core.Program(text, device, db, frozen)
        self._text, self._db, self._frozen = text, db, frozen
        self._inputs = tuple(self._native.inputs)
        self._outputs = tuple(self._native.outputs)
        self._shape_tensors = frozenset(self._native.shape_tensors)

    @property
    def device(self) -> str:
        """In full: "cpu", "cuda:0", "sim:sm_80"."""
        return self._native.device

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._outputs

    def __call__(
        self,
        /,
        *args: object,
        out: object = None,
        dims: Mapping[str, int] | None = None,
        stream: object = None,
        **named: object,
    ) -> Any:
        """Returns the output, a tuple of several, or None if there is none.

        Inputs go by position or by name, alone or in dicts, tuples and dataclasses. `out` takes the
        outputs in the same ways, and is then returned. `dims` gives those that no array settles.
        `stream` replaces the array library's current CUDA stream.
        """
        if named or len(args) != len(self._inputs) or not all(map(is_array_type, map(type, args))):
            args = match("input", self._inputs, self._shape_tensors, args, named)
        if out is not None:
            if len(self._outputs) == 1 and is_array(out):
                args += (out,)
            else:
                args += match("output", self._outputs, (), (out,), {})
        results = self._native.call(
            args,
            None if dims is None else dim_values(dims),
            None if stream is None else stream_handle(stream),
            library_for,
        )
        return results if out is None else out

    def synchronize(self, stream: object = 0) -> None:
        """Waits for a CUDA stream, and raises for a fault in queued work, such as a bad index."""
        self._native.synchronize(stream_handle(stream))

    def stats(self) -> Stats:
        return self._native.stats()

    def __repr__(self) -> str:
        signature = f"({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})"
        return f"<kernsmith.Program {self._native.name}{signature} on {self.device}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Program, (self._text, self.device, self._db, self._frozen)


def compile(
    descriptor: Descriptor,
    *,
    device: str | None = None,
    db: FilePath | None = None,
    frozen: bool = False,
) -> Program:
    """Compiles a descriptor, which is a dict, JSON text or a file's path.

    `device` is "cpu", "cuda[:N]" or "sim[:sm_XX]"; by default "cuda" if there is a GPU, and else
    "cpu". `db` is the store's path. A `frozen` program keeps the configs that it starts with.
    """
    with reading(descriptor) as text:
        return Program(text, device or "", store_path(db), bool(frozen))


def stats() -> Stats:
    """Sums over every program that this process has made, the PyTorch backend's included."""
    return _core.stats()
