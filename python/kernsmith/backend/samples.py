"""Inputs for a race. The user's tensors and random numbers are left alone."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from kernsmith.backend import native
from kernsmith.backend.nodes import first_operand, hint, is_view, traced
from kernsmith.backend.sizes import Sources
from kernsmith.backend.translations import translate
from kernsmith.backend.writer import Writer

aten = torch.ops.aten


def sample(value: Any, limit: int | None) -> Any:
    """A real value for a traced one. An index is below `limit`. Other integers are any bits."""
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, bool | int | float) else value.node.hint
    shape, strides = ([hint(x) or 0 for x in sizes] for sizes in (value.shape, value.stride()))
    count = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
    source: dict[str, Any] = {"generator": torch.Generator(value.device), "device": value.device}
    if value.is_floating_point() and limit is None:
        memory = torch.randn(count, **source).to(value.dtype)
    elif value.dtype == torch.bool:  # A mask, which mostly lets things through.
        memory = torch.ones(count, dtype=torch.bool, device=value.device)
    elif limit is None:
        memory = torch.randint(256, [count * value.itemsize], dtype=torch.uint8, **source)
    else:
        most = limit if value.is_floating_point() else min(limit, torch.iinfo(value.dtype).max)
        memory = torch.randint(max(most, 1), [count], **source).to(value.dtype)
    return memory.view(value.dtype).as_strided(shape, strides)


def index_limits(members: list[Node], sources: Sources) -> dict[Node, int]:
    """For the inputs of these nodes that could put an index out of range."""
    inside = set(members)
    limits: dict[Node, int] = {}
    for node in members:
        for index, size in _indices(node):
            while index in inside and (is_view(index) or index.target is aten._to_copy.default):
                size = 1 if index.target is aten.view.dtype else size
                index = first_operand(index)
            if index not in inside:
                limits[index] = min(size, limits.get(index, size))
            elif _may_fault(node, inside, sources):
                limits |= dict.fromkeys(_ancestors(index, inside) - inside, 1)
    return limits


def _indices(node: Node) -> Iterator[tuple[Node, int]]:
    """Its operands that are indices, each with a size below which it is valid."""
    parameters = getattr(getattr(node.target, "_schema", None), "arguments", ())
    given: dict[str, Any] = dict(zip((each.name for each in parameters), node.args, strict=False))
    indices = given.get("index", given.get("indices"))
    if indices is None:  # Its `dim`, if it has one, need not be a single axis.
        return
    listed = indices if isinstance(indices, list | tuple) else [indices]
    for axis, index in enumerate(listed, given.get("dim", 0)):
        if isinstance(index, Node):
            table = traced(first_operand(node))
            yield index, (hint(table.size(axis)) or 1) if table.dim() else 1


def _may_fault(node: Node, inside: set[Node], sources: Sources) -> bool:
    writer = Writer(translate, sources)
    for step in sorted(_ancestors(node, inside) & inside):
        writer.add(step)
    names = writer.add(node)
    return native.may_fault(writer.text(names))


def _ancestors(node: Node, inside: set[Node]) -> set[Node]:
    found = {node}
    for member in sorted(inside, reverse=True):
        if member in found:
            found.update(member.all_input_nodes)
    return found
