"""Fused, tuned kernels for CUDA and the CPU."""

from kernsmith._core import __version__

__all__ = ["__version__"]
