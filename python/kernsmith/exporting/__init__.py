"""`kernsmith.export`. docs/ship-to-cpp.md describes it."""

from pathlib import Path
from typing import Any

import torch

from kernsmith import _core
from kernsmith._options import FilePath, kind_of
from kernsmith.exporting.folder import check_folder, write_folder
from kernsmith.exporting.pretrained import traced_already
from kernsmith.exporting.tracing import trace


def export(
    module: Any,
    args: tuple[Any, ...],
    folder: FilePath,
    kwargs: dict[str, Any],
    dynamic_shapes: Any,
    architectures: list[str],
) -> None:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"export takes a torch.nn.Module, not {kind_of(module)}")
    if not isinstance(args, tuple):
        raise TypeError(f"args must be a tuple of example inputs, not {kind_of(args)}")
    check_folder(Path(folder))
    if runner := vars(module).get("kernsmith"):
        descriptor, weights, state = traced_already(runner, args, kwargs)
        architectures = architectures or [runner.program.device]
    else:
        try:
            descriptor, weights, state = trace(module, args, kwargs, dynamic_shapes)
        except NotImplementedError as error:
            if not (module.training and "dropout" in str(error)):
                raise
            advice = "The module is in training mode: call its eval() before you export it."
            raise NotImplementedError(f"{error}\n{advice}") from None
    bundle = _core.make_bundle(descriptor.encode(), architectures, state)
    write_folder(Path(folder), bundle, weights)
