"""Descriptors as functions on arrays."""

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from kernsmith import _core
from kernsmith._constants import ConstantImage, GivenConstant, given_constants
from kernsmith._libraries import is_array, is_array_type, library_for
from kernsmith._matching import match
from kernsmith._options import (
    Descriptor,
    FilePath,
    Kernels,
    dim_values,
    reading,
    snapshot,
    store_path,
    stream_handle,
)


class Stats(TypedDict):
    kernels: int
    compiles: int  # Binaries that a compiler made.
    cache_hits: int  # Binaries that came from the store.
    tuned: int  # Kernels that had a tuned config in their latest call.
    launches: int


class Program:
    """A descriptor, compiled for one device by `compile`. Any number of threads may call it."""

    def __init__(
        self,
        text: bytes,
        device: str,
        db: str,
        frozen: bool,
        constants: list[GivenConstant] | ConstantImage | None = None,
        kernels: bytes = b"",
        /,
    ) -> None:
        self._text, self._db, self._frozen, self._kernels = text, db, frozen, kernels
        self._adopt(_core.Program(text, device, db, frozen, constants or [], library_for, kernels))

    def _adopt(self, native: _core.Program) -> None:
        self._native = native
        self._inputs = tuple(self._native.inputs)
        self._outputs = tuple(self._native.outputs)
        self._shape_tensors = frozenset(self._native.shape_tensors)

    @property
    def device(self) -> str:
        """In full: "cpu", "cuda:0", "sim:sm_80"."""
        return self._native.device

    @property
    def inputs(self) -> tuple[str, ...]:
        """Those that a call passes."""
        return self._inputs

    @property
    def constants(self) -> tuple[str, ...]:
        return tuple(self._native.constants)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._outputs

    @property
    def fallbacks(self) -> int:
        """How many calls have failed the guards of your own kernel, and run generated code."""
        return self._native.fallbacks

    def input_layouts(
        self, dims: Mapping[str, int] | None = None
    ) -> dict[str, tuple[tuple[int, ...], str]]:
        """Each input's shape and dtype at these dims. Those left out have their `opt` size."""
        return self._native.input_layouts(dim_values(dims or {}))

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
        image = self._native.constant_image() if self.constants else None
        return Program, (self._text, self.device, self._db, self._frozen, image, self._kernels)


class LoadedProgram(Program):
    """A bundle or an export, which `load` has made ready for one device."""

    def __init__(self, path: str, device: str, constants: Mapping[str, object] | None, /) -> None:
        self._path, self._has_given_constants = path, bool(constants)
        self._adopt(_core.Program.load(path, device, given_constants(constants), library_for))

    @property
    def state(self) -> dict[str, Any]:
        """What calls update, by name. The arrays share the program's memory.

        They are of no library: give one to `numpy.from_dlpack`, or to PyTorch's or CuPy's.
        """
        return self._native.state()

    def __reduce__(self) -> tuple[object, ...]:
        if self._has_given_constants or self._native.state():
            raise TypeError(f"{self!r} holds values that its files lack: load it in each process")
        return LoadedProgram, (self._path, self.device, None)


def compile(
    descriptor: Descriptor,
    *,
    constants: Mapping[str, object] | None = None,
    kernels: Kernels = (),
    device: str | None = None,
    db: FilePath | None = None,
    frozen: bool = False,
) -> Program:
    """Compiles a descriptor, which is a dict, JSON text or a file's path.

    `constants` has an array for each input that is `"constant": true`. Later changes to them do not
    reach the program. `kernels` has the paths of kernel files, at most one for each target, whose
    source is compiled and run.
    `device` is "cpu", "cuda[:N]" or "sim[:sm_XX]"; by default "cuda" if there is a GPU, and else
    "cpu". `db` is the store's path. A `frozen` program keeps the configs that it starts with.
    """
    given, files = given_constants(constants), snapshot(kernels)
    with reading(descriptor) as text:
        return Program(text, device or "", store_path(db), bool(frozen), given, files)


def load(
    folder_or_bundle: FilePath,
    device: str | None = None,
    *,
    constants: Mapping[str, object] | None = None,
) -> LoadedProgram:
    """Loads what `export` or `kernsmith export` wrote, with no compiler, store or PyTorch.

    A bundle is code, so trust it as you would a shared library. `constants` take the place of an
    export's own weights, or of its state's first values.
    """
    return LoadedProgram(os.path.abspath(folder_or_bundle), device or "", constants)


def stats() -> Stats:
    """Sums over every program that this process has made, the PyTorch backend's included."""
    return _core.stats()
