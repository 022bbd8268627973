"""Fused, tuned kernels for CUDA and the CPU.

`compile` runs a descriptor on NumPy, CuPy or other DLPack arrays. With PyTorch, use
`torch.compile(model, backend="kernsmith")`. Importing this package imports none of them.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from kernsmith._core import __version__
from kernsmith._program import Program, Stats, compile, stats
from kernsmith._tuning import TunedKernel, tune

__all__ = ["Program", "Stats", "TunedKernel", "__version__", "compile", "explain", "stats", "tune"]


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Lists the kernels that the PyTorch backend makes of a call, and the ops it hands back."""
    return import_module("kernsmith.backend").explain(function, *args, **kwargs)
