"""Stands in for what PyTorch 2.11 lacks or gets wrong."""

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch._ops import OpOverload

from kernsmith.backend.overlap import Function

aten = torch.ops.aten

_IS_OLDER = torch.__version__ < "2.16"


def compiled_apart(function: Function, backend: Function) -> Function:
    """For fixed sizes, using none of the function's allowance of recompiles."""
    settings: dict[str, Any] = {"backend": backend, "dynamic": False}
    if "isolate_recompiles" in inspect.signature(torch.compile).parameters:
        settings["isolate_recompiles"] = True
        return torch.compile(function, **settings)

    # Each code object has an allowance. After a graph break, the callee's is used all the same.
    def caller(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    caller.__code__ = caller.__code__.replace()
    unlimited: Any = torch._dynamo.config.patch(recompile_limit=sys.maxsize)
    return cast(Function, unlimited(torch.compile(caller, **settings)))


def allowing_subclasses(compiled: Function, inputs: Sequence[Any]) -> Function:
    """AOTAutograd checks a first call in a way that fails on a plain subclass of Tensor."""
    if not _IS_OLDER or not any(map(_is_plain_subclass, inputs)):
        return compiled
    unchecked: Any = torch._functorch.config.patch(check_custom_op_aliasing=False)
    return cast(Function, unchecked(compiled))


def _is_plain_subclass(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or type(value) in (torch.Tensor, torch.nn.Parameter):
        return False
    return type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def corrections() -> dict[OpOverload, Function]:
    """Decompositions. Making a tensor of a float that varies would drop these ops' `alpha`."""
    packets = (aten.add, aten.sub) if _IS_OLDER else ()
    return {packet.Tensor: functools.partial(_with_alpha, packet.Scalar) for packet in packets}


def _with_alpha(op: OpOverload, x: Any, other: Any, alpha: Any = 1) -> Any:
    is_at_risk = isinstance(other, torch.SymFloat) and not (type(alpha) is int and alpha == 1)
    return op(x, other, alpha) if is_at_risk else NotImplemented
