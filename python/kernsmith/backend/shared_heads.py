"""Lets our attention read keys and values that a model repeats for each head, without the copy."""

import torch
from torch.fx import Graph, Node

from kernsmith.backend import attention
from kernsmith.backend.nodes import first_operand, hint, is_view, traced
from kernsmith.backend.roles import Role, Roles

aten = torch.ops.aten

_RESHAPES = (aten.view.default, aten._unsafe_view.default)


def share_repeated_heads(graph: Graph, roles: Roles) -> None:
    """PyTorch's attention keeps its operands, since not each of its kernels can share heads."""
    for node in [x for x in graph.nodes if x.target in attention.FORWARD]:
        repeated = [x for x in node.args[1:3] if isinstance(x, Node)]
        key, value = (_groups_behind(x, roles) for x in repeated)
        if roles.of[node] is not Role.COMPUTED or not key or not value:
            continue
        if attention.is_same_size(traced(key), traced(value), -3):
            for position, groups in enumerate((key, value), 1):
                node.update_arg(position, _first_of_each(groups, node, roles))
            roles.reads[node] = node.all_input_nodes
            for operand in repeated:
                _erase_if_unused(operand, roles)


def _groups_behind(heads: Node, roles: Roles) -> Node | None:
    """The view [batch, groups, equal heads, keys, features] that `heads` is a flattened copy of."""
    copy = first_operand(heads) if heads.target in _RESHAPES else None
    if copy is None or copy.target is not aten.clone.default or roles.of[copy] is not Role.COMPUTED:
        return None
    groups = first_operand(copy)
    before, after = traced(groups), traced(heads)
    if not is_view(groups) or (before.dim(), after.dim()) != (5, 4) or hint(before.stride(2)) != 0:
        return None
    keeps_the_rest = all(attention.is_same_size(before, after, axis) for axis in (0, -2, -1))
    return groups if keeps_the_rest and hint(before.size(2)) else None


def _first_of_each(groups: Node, user: Node, roles: Roles) -> Node:
    with user.graph.inserting_before(user):
        first = user.graph.call_function(aten.select.int, (groups, 2, 0))
    with traced(groups).fake_mode:
        first.meta["val"] = traced(groups).select(2, 0)
    roles.of[first], roles.reads[first] = Role.VIEW, [groups]
    return first


def _erase_if_unused(heads: Node, roles: Roles) -> None:
    for node in (heads, *heads.all_input_nodes[:1]):
        if node in roles.of and not node.users:
            node.graph.erase_node(node)
            del roles.of[node], roles.reads[node]
