"""`export`, which imports PyTorch only when it is called."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from kernsmith._options import FilePath


def export(
    module: Any,
    args: tuple[Any, ...],
    folder: FilePath,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    arch: str | Sequence[str] | None = None,
) -> None:
    """Compiles a PyTorch module into a folder that `load` runs with no PyTorch and no compiler.

    `args`, `kwargs` and `dynamic_shapes` are `torch.export`'s. `arch` names architectures, such as
    "avx2" and "sm_90", or devices; by default, the device that `load` would choose here.
    """
    architectures = [arch] if isinstance(arch, str) else list(arch or ())
    exporting = import_module("kernsmith.exporting")
    exporting.export(module, args, folder, dict(kwargs or {}), dynamic_shapes, architectures)
