"""A product with the work that is done for it alone, as a graph of its own.

Which of that work fuses is for C++ to say.
"""

import functools
from collections import deque
from collections.abc import Container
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

_MOST_NODES = 1024  # On each side of the product.


def producers_of(product: Node, roles: Roles, shared: Container[Node] = ()) -> set[Node]:
    """Our nodes that nothing else needs, and those of `shared` that lead to them."""
    inside = {product}
    waiting = deque(product.all_input_nodes)
    while waiting and len(inside) < _MOST_NODES:
        node = waiting.popleft()
        if node in inside or not _is_plain_work(node, roles):
            continue
        # A node's last user to join is the one that admits it.
        if roles.of[node] is Role.CONSTANT or node in shared or inside.issuperset(node.users):
            inside.add(node)
            waiting += node.all_input_nodes
    inside.remove(product)
    return {node for node in inside if not is_item(node) or first_operand(node) in inside}


def _is_plain_work(node: Node, roles: Roles) -> bool:
    is_ours = roles.of[node] in (Role.COMPUTED, Role.VIEW, Role.CONSTANT)
    return is_ours and not is_write(node) and not is_product(node)


class Surroundings:
    def __init__(self, product: Node, roles: Roles) -> None:
        self.product = product
        self._roles = roles
        self._inside = {product, *producers_of(product, roles)}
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

    def _add_consumers(self) -> None:
        """Those that wait for nothing but the product."""
        waiting = list(self.product.users)
        most = len(self._inside) + _MOST_NODES
        while waiting and len(self._inside) < most:
            node = waiting.pop()
            if node in self._inside or not is_tensor(node) or not _is_plain_work(node, self._roles):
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
