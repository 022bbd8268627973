"""Fused, tuned kernels for CUDA and the CPU.

`compile` runs a descriptor on NumPy, CuPy or other DLPack arrays. With PyTorch, use
`torch.compile(model, backend="kernsmith")`, or `from_pretrained` for a language model. Importing
this package imports none of those libraries.
"""

import typing as _typing

from kernsmith._core import __version__
from kernsmith._custom_op import custom_op
from kernsmith._explain import explain
from kernsmith._export import export
from kernsmith._program import Program, Stats, compile, load, stats
from kernsmith._tuning import TunedKernel, tune

__all__ = [
    "Program",
    "Stats",
    "TunedKernel",
    "__version__",
    "compile",
    "custom_op",
    "explain",
    "export",
    "load",
    "stats",
    "tune",
]

# It imports PyTorch and transformers, so `import *` leaves it out.
if _typing.TYPE_CHECKING:
    from kernsmith.models.pretrained import from_pretrained as from_pretrained
else:

    def __getattr__(name: str) -> object:
        if name != "from_pretrained":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from kernsmith.models.pretrained import from_pretrained

        return from_pretrained
