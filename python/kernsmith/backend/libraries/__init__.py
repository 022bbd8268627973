"""Quantisation libraries' custom ops, as the plain tensor code that they stand for.

Each module has a `decompositions()`. One gives NotImplemented for a call that it leaves to the op.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from torch._ops import OpOverload

Decompositions = dict[OpOverload, Callable[..., Any]]

_MODULES = {
    "torch": "pytorch",
    "torch.ao.quantization.fx._decomposed": "pt2e",
    "bitsandbytes": "bitsandbytes",
    "optimum.quanto": "quanto",
}


def in_use() -> Decompositions:
    """Those of the libraries that the program has imported. No other's op can be in a graph."""
    ours = (
        import_module(f"{__name__}.{_MODULES[name]}") for name in _MODULES if name in sys.modules
    )
    return {op: rule for module in ours for op, rule in module.decompositions().items()}


def by_name(namespace: Any, *rules: Callable[..., Any]) -> Decompositions:
    """Each rule has its op's name. A release of the library may lack some of the ops."""
    present = (rule for rule in rules if hasattr(namespace, rule.__name__))
    return {getattr(namespace, rule.__name__).default: rule for rule in present}
