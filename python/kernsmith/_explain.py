"""The backend's `explain`, which imports PyTorch only when it is called."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Lists the kernels that the PyTorch backend makes of a call, and the ops it hands back."""
    return import_module("kernsmith.backend").explain(function, *args, **kwargs)
