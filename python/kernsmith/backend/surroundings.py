"""A product with the work that would fuse into it, as a graph of its own."""

import functools
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_symbols

from kernsmith.backend.nodes import (
    first_operand,
    is_item,
    is_tensor,
    is_write,
    traced,
    traced_tensors,
)
from kernsmith.backend.roles import Role, Roles, is_product

aten = torch.ops.aten

_MOST_NODES = 256
# Beside views and pointwise ops.
_MOVES = (
    aten._to_copy,
    aten.cat,
    aten.copy,
    aten.embedding,
    aten.flip,
    aten.gather,
    aten.index,
    aten.index_select,
    aten.repeat,
    aten.roll,
    aten.select_scatter,
    aten.slice_scatter,
    aten.stack,
    aten.take,
)
_REPEATED = (Role.VIEW, Role.CONSTANT)


class Surroundings:
    def __init__(self, product: Node, roles: Roles) -> None:
        self.product = product
        self._roles = roles
        self._inside = {product}
        self._add_producers()
        self.producers = self._inside - {product}
        self._add_consumers()
        self.members = sorted(self._inside)
        operands = (x for node in self.members for x in node.all_input_nodes)
        self.inputs = [x for x in dict.fromkeys(operands) if x not in self._inside]

    @functools.cached_property
    def signature(self) -> str:
        """Equal for equal layers."""
        numbers = {node: f"%{k}" for k, node in enumerate([*self.inputs, *self.members])}
        lines = [_describe(traced(node)) for node in self.inputs]
        for node in self.members:
            lines.append(f"{node.target}{map_arg((node.args, node.kwargs), numbers.__getitem__)}")
        return "\n".join([*lines, *(numbers[node] for node in self._outputs())])

    def varies(self) -> bool:
        values = [x for node in (*self.inputs, *self.members) for x in _symbolic_parts(node)]
        return bool(free_symbols(values))

    def graph(self) -> tuple[Graph, Node]:
        """With the copy of the product. It takes the inputs."""
        graph = Graph()
        copies: dict[Node, Node] = {}
        for node in self.inputs:
            copies[node] = graph.placeholder(f"input{len(graph.nodes)}")
            copies[node].meta["val"] = traced(node)
        for node in self.members:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(tuple(copies[node] for node in self._outputs()))
        return graph, copies[self.product]

    def _outputs(self) -> list[Node]:
        later = (node for node in self.members if node >= self.product)
        return [node for node in later if not self._inside.issuperset(node.users)]

    def _fuses(self, node: Node) -> bool:
        role, op = self._roles.of[node], node.target
        if not is_tensor(node) or len(self._inside) >= _MOST_NODES:
            return False
        if is_item(node):
            return first_operand(node) is self.product
        if role is not Role.COMPUTED or is_write(node) or is_product(node):
            return role in _REPEATED
        is_pointwise = torch.Tag.pointwise in getattr(op, "tags", ())
        # Any work on integers may be the unpacking of fields.
        is_integer = not traced(node).is_floating_point()
        return is_pointwise or is_integer or getattr(op, "overloadpacket", None) in _MOVES

    def _add_producers(self) -> None:
        """Those that nothing else needs. A node's last user to join is the one that admits it."""
        waiting = list(self.product.all_input_nodes)
        while waiting:
            node = waiting.pop()
            if node in self._inside or not self._fuses(node):
                continue
            if self._roles.of[node] is Role.CONSTANT or self._inside.issuperset(node.users):
                self._inside.add(node)
                waiting += node.all_input_nodes

    def _add_consumers(self) -> None:
        """Those that wait for nothing but the product."""
        waiting = list(self.product.users)
        while waiting:
            node = waiting.pop()
            if node in self._inside or not self._fuses(node):
                continue
            if all(map(self._is_ready, node.all_input_nodes)):
                self._inside.add(node)
                waiting += node.users

    def _is_ready(self, node: Node) -> bool:
        while node not in self._inside and self._roles.of[node] is Role.VIEW:
            node = first_operand(node)
        is_free = self._roles.of[node] in (Role.CONSTANT, Role.SIZE)
        return is_free or node in self._inside or node < self.product


def _symbolic_parts(node: Node) -> list[Any]:
    value = traced(node)
    return [value] if isinstance(value, torch.SymInt) else traced_tensors(node)


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {tuple(value.shape)} {value.stride()}"
    return str(value)
