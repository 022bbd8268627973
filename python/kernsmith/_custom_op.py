"""`custom_op`, which imports PyTorch only when it is called."""

from importlib import import_module
from typing import Any

from kernsmith._options import Descriptor, FilePath, Kernels, reading, snapshot, store_path


def custom_op(
    name: str,
    descriptor: Descriptor,
    *,
    kernels: Kernels = (),
    db: FilePath | None = None,
    frozen: bool = False,
    simulate: bool = False,
) -> Any:
    """Makes a descriptor, with kernels of your own, the PyTorch op `name`: "library::op".

    It takes the inputs, and then any dim that their shapes do not give. It returns what
    `torch.library.custom_op` does. With `simulate`, CPU tensors go to the simulator.
    """
    files = snapshot(kernels)
    with reading(descriptor) as text:
        module = import_module("kernsmith.backend.custom_ops")
        return module.define(name, text, files, store_path(db), bool(frozen), bool(simulate))
