"""The search for faster configs."""

from collections.abc import Mapping
from types import SimpleNamespace

from kernsmith import _core
from kernsmith._options import (
    Descriptor,
    FilePath,
    Kernels,
    dim_values,
    reading,
    snapshot,
    store_path,
    to_seconds,
)
from kernsmith._program import LoadedProgram, Program


class TunedKernel(SimpleNamespace):  # A tuple could gain no field, and dataclasses import slowly.
    config: str  # "block=256 unroll=2 width=16"
    seconds: float
    default_seconds: float
    estimated: bool  # The times come from the simulator's model, and not from a clock.
    error: str  # Why there is no winner. Empty if there is one.
    generated_seconds: float  # Beside a kernel of your own: generated code's time for its work.


def tune(
    target: Program | Descriptor,
    /,
    *,
    kernels: Kernels = (),
    device: str | None = None,
    db: FilePath | None = None,
    dims: Mapping[str, int] | None = None,
    budget: float | str = 20.0,
) -> list[TunedKernel]:
    """Searches for each distinct kernel's fastest config, and stores the winners.

    A program is tuned for its own device, store and kernels, and uses the winners from its next
    call. Dims left out have their `opt` size. `budget` is for all kernels together: seconds, or
    text such as "2m". Ctrl-C stops the search, and the next one goes on from what it measured.
    """
    sizes, seconds = dim_values(dims or {}), to_seconds(budget)
    if isinstance(target, LoadedProgram):
        raise TypeError(
            "a loaded program keeps its configs: `kernsmith tune FOLDER`, then export again"
        )
    if isinstance(target, Program):
        if device is not None or db is not None or kernels:
            raise TypeError("a program is tuned for its own device and db, with its own kernels")
        tuned = _core.tune(target._text, target.device, target._db, sizes, seconds, target._kernels)
        target._native.refresh()
    else:
        files = snapshot(kernels)
        with reading(target) as text:
            tuned = _core.tune(text, device or "", store_path(db), sizes, seconds, files)
    fields = ("config", "seconds", "default_seconds", "estimated", "error", "generated_seconds")
    return [TunedKernel(**dict(zip(fields, kernel, strict=True))) for kernel in tuned]
