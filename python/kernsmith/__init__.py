"""Fused, tuned kernels for CUDA and the CPU.

`compile` runs a descriptor on NumPy, CuPy or other DLPack arrays. With PyTorch, use
`torch.compile(model, backend="kernsmith")`. Importing this package imports none of them.
"""

from kernsmith._core import __version__
from kernsmith._explain import explain
from kernsmith._program import Program, Stats, compile, load, stats
from kernsmith._tuning import TunedKernel, tune

__all__ = [
    "Program",
    "Stats",
    "TunedKernel",
    "__version__",
    "compile",
    "explain",
    "load",
    "stats",
    "tune",
]
