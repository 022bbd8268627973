"""Gives pointwise ops eager's strides.

An eager kernel lays its result out as its operands lie, the first having most say. While it is
traced, an op that PyTorch composes of others gets the layout of whichever piece comes last.
"""

import contextvars
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._ops import OpOverload
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

aten = torch.ops.aten

Decomposition = Callable[..., Any]

# These stay whole in the graph, but their fake results are composed.
_COMPOSED = """
    copysign floor_divide heaviside ldexp logaddexp logaddexp2 logical_and logical_or
    logical_xor special_xlog1py xlogy
"""

_is_tracing_whole = contextvars.ContextVar("is_tracing_whole", default=False)


def with_eager_strides(
    decompositions: Mapping[OpOverload, Decomposition],
) -> dict[OpOverload, Decomposition]:
    packets = (getattr(aten, name) for name in _COMPOSED.split())
    ops = (getattr(packet, name) for packet in packets for name in packet.overloads())
    whole = {op: functools.partial(_whole, op) for op in ops if _is_functional(op)}
    split = {op: each for op, each in decompositions.items() if _is_one_loop(op)}
    laid_out = {op: functools.partial(_laid_out, op, each) for op, each in (whole | split).items()}
    return {**decompositions, **laid_out}


def _is_functional(op: OpOverload) -> bool:
    return not op._schema.is_mutable


def _is_one_loop(op: OpOverload) -> bool:
    """Whether eager runs it as one loop over several tensors."""
    tensors = sum(isinstance(each.type, torch.TensorType) for each in op._schema.arguments)
    return torch.Tag.pointwise in op.tags and _is_functional(op) and tensors > 1


def _whole(op: OpOverload, *arguments: Any, **keywords: Any) -> Any:
    """The op itself, which comes here a second time to be recorded."""
    if _is_tracing_whole.get():
        return NotImplemented
    token = _is_tracing_whole.set(True)
    try:
        return op(*arguments, **keywords)
    finally:
        _is_tracing_whole.reset(token)


def _laid_out(
    op: OpOverload, decomposition: Decomposition, *arguments: Any, **keywords: Any
) -> Any:
    result = decomposition(*arguments, **keywords)
    if not isinstance(result, torch.Tensor) or result.dim() < 2:
        return result
    with disable_proxy_modes_tracing():
        operands = [x for x in arguments if isinstance(x, torch.Tensor)]
        if op is aten.ldexp.Tensor:
            operands = _as_ldexp_sees(*operands)
        order = _eager_order(operands, result)
        if torch._prims_common.is_contiguous_or_false(result.permute(order)):
            return result
    memory = torch.empty_permuted(result.shape, order, dtype=result.dtype, device=result.device)
    return aten.copy(memory, result)


def _as_ldexp_sees(x: torch.Tensor, exponent: torch.Tensor) -> list[torch.Tensor]:
    """It scales a float by integers into a tensor like it, and otherwise multiplies by powers."""
    if x.is_floating_point() and not exponent.is_floating_point():
        return [torch.empty_like(x), exponent]
    return [x, exponent.new_empty(exponent.shape)]


def _eager_order(operands: list[torch.Tensor], result: torch.Tensor) -> list[int]:
    """The result's axes, outermost first."""
    operands = [x for x in operands if x.dim() > 0]
    if result.is_cpu:  # There, operands are first copied into the common dtype.
        dtype = functools.reduce(torch.promote_types, (x.dtype for x in (result, *operands)))
        operands = [x.to(dtype) for x in operands]
    spread = (x.expand(result.shape) for x in operands)
    order: list[int] = compute_elementwise_output_logical_to_physical_perm(*spread)[0]
    return order
