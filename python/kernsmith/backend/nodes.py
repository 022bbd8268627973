"""Questions about the nodes of a traced ATen graph. None of them adds a guard."""

import math
import operator
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

aten = torch.ops.aten

Size = int | torch.SymInt


def traced(node: Node) -> Any:
    """What the node gave while it was traced: a fake tensor, a symbolic number, or a sequence."""
    return node.meta.get("val")


def traced_tensors(node: Node) -> list[torch.Tensor]:
    value = traced(node)
    values = value if isinstance(value, tuple | list) else [value]
    return [item for item in values if isinstance(item, torch.Tensor)]


def is_tensor(value: object) -> bool:
    return isinstance(value, Node) and isinstance(traced(value), torch.Tensor)


def first_operand(node: Node) -> Node:
    return cast(Node, node.args[0])


def is_item(node: Node) -> bool:
    """Whether it picks one of another node's results."""
    return node.target is operator.getitem and isinstance(node.args[0], Node)


def is_view(node: Node) -> bool:
    """Whether its result shares memory with its first operand."""
    if is_item(node):
        return is_view(first_operand(node))
    target = node.target
    return isinstance(target, OpOverload) and (
        target.is_view or target is aten._unsafe_view.default
    )


def is_write(node: Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def input_updates(graph: Graph) -> list[Node]:
    """The nodes that write a functional graph's inputs, in order."""
    return list(graph.find_nodes(op="call_function", target=aten.copy_.default))


def with_views(node: Node) -> Iterator[Node]:
    """The node, and every view that is made of it."""
    waiting = [node]
    while waiting:
        yield (alias := waiting.pop())
        waiting += [user for user in alias.users if is_view(user) and user.args[0] is alias]


def hint(size: Size) -> int | None:
    """Its value in the call that was traced. None if it depends on data."""
    return size if isinstance(size, int) else cast(int | None, size.node.hint)


def _axes(tensor: torch.Tensor) -> list[tuple[int, int]] | None:
    """The stride and size of each axis that moves, innermost first. None if data decides any."""
    axes = []
    for step, size in zip(map(hint, tensor.stride()), map(hint, tensor.shape), strict=True):
        if step is None or size is None:
            return None
        if size == 0:
            return []
        if size > 1:
            axes.append((step, size))
    return sorted(axes)


def may_overlap_itself(tensor: torch.Tensor) -> bool:
    axes = _axes(tensor)
    if axes is None:
        return 0 in map(hint, tensor.stride())
    reach = 1
    for step, size in axes:
        if step < reach:
            return True
        reach += step * (size - 1)
    return False


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill its memory from the start, once each."""
    axes = _axes(tensor) or []
    reach = 1 + sum(step * (size - 1) for step, size in axes)
    is_full = reach == math.prod(size for _, size in axes)
    return is_full and not may_overlap_itself(tensor) and hint(tensor.storage_offset()) == 0


def device_of(node: Node) -> torch.device:
    return traced_tensors(node)[0].device


def bytes_of(node: Node) -> int:
    """Of its tensors, at the traced sizes."""
    return sum((hint(x.numel()) or 0) * x.itemsize for x in traced_tensors(node))
