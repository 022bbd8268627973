"""Moves the updates of a graph's inputs to where their values are computed.

A functional graph writes its inputs last. If PyTorch reads the new value in between, as attention
reads a key cache, that costs two copies of the whole input. Written early, it changes in place.
"""

from typing import cast

import torch
from torch.fx import Graph, Node

from kernsmith.backend.nodes import input_updates, is_item, is_view, traced, with_views

aten = torch.ops.aten


def update_inputs_early(graph: Graph) -> None:
    if graph.find_nodes(op="call_function", target=aten.as_strided.default):
        return  # It counts from the start of a tensor's memory, which would change.
    for update in input_updates(graph):
        target, value = cast(tuple[Node, Node], update.args[:2])
        if _can_replace(target, value, update):
            value.append(update)
            value.replace_all_uses_with(update, lambda user: user is not update)  # noqa: B023


def _can_replace(target: Node, value: Node, update: Node) -> bool:
    if target.op != "placeholder" or value.op != "call_function" or len(value.users) == 1:
        return False
    if is_view(value) or is_item(value) or value.target is aten.copy_.default:
        return False
    if _layout(traced(target)) != _layout(traced(value)):
        return False
    old_readers = (user for alias in with_views(target) for user in alias.users)
    new_readers = (user for alias in with_views(value) for user in alias.users)
    return all(user is update or user <= value for user in old_readers) and all(
        user.op != "output" for user in new_readers
    )


def _layout(tensor: torch.Tensor) -> str:
    """As text, since comparing symbolic sizes would add guards."""
    return f"{tensor.dtype} {tensor.device} {tensor.shape} {tensor.stride()}"
