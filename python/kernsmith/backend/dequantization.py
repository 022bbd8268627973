"""The ops that widen packed weights into a product's factor, which is cheaper redone than kept."""

from collections.abc import Container
from dataclasses import dataclass, field

import torch
from torch._ops import OpOverload
from torch.fx import Node

from kernsmith.backend.nodes import bytes_of, is_item, is_tensor, is_write, traced, traced_tensors
from kernsmith.backend.roles import Roles, is_product
from kernsmith.backend.translations import is_known

_MOST_STEPS = 256


@dataclass
class Dequantization:
    steps: set[Node] = field(default_factory=set)
    stored: set[Node] = field(default_factory=set)  # The graph's inputs that they read.


def dequantization_of(factor: Node, changing: Container[Node] = ()) -> Dequantization:
    """Empty unless the factor comes from nothing but smaller inputs, none of them `changing`."""
    found = Dequantization()
    waiting = [factor]
    while waiting:
        node = waiting.pop()
        if node in found.steps or isinstance(traced(node), torch.SymInt):
            continue
        if node.op != "call_function" and is_tensor(node) and node not in changing:
            found.stored.add(node)
        elif _is_repeatable(node) and len(found.steps) < _MOST_STEPS:
            found.steps.add(node)
            waiting += node.all_input_nodes
        else:
            return Dequantization()
    is_packed = any(not x.is_floating_point() or x.itemsize == 1 for x in map(traced, found.stored))
    is_smaller = sum(map(bytes_of, found.stored)) < bytes_of(factor)
    return found if is_packed and is_smaller else Dequantization()


def repeat_before(product: Node, steps: set[Node], roles: Roles) -> None:
    """Gives the product its own copy of the steps, so that no region ends between them and it."""
    graph = product.graph
    copies: dict[Node, Node] = {}
    with graph.inserting_before(product):
        for step in sorted(steps):
            copies[step] = graph.node_copy(step, lambda node: copies.get(node, node))
            roles.of[copies[step]] = roles.of[step]
            roles.reads[copies[step]] = [copies.get(node, node) for node in roles.reads[step]]
    for factor in steps.intersection(product.all_input_nodes):
        product.replace_input_with(factor, copies[factor])
    roles.reads[product] = [copies.get(node, node) for node in roles.reads[product]]
    for step in reversed(copies):
        if not step.users:
            graph.erase_node(step)
            del roles.of[step], roles.reads[step]


def _is_repeatable(node: Node) -> bool:
    op = node.target
    if is_item(node):
        return is_tensor(node)
    if not isinstance(op, OpOverload) or torch.Tag.nondeterministic_seeded in op.tags:
        return False
    return (
        bool(traced_tensors(node)) and is_known(op) and not is_product(node) and not is_write(node)
    )
