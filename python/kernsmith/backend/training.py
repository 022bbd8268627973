"""Makes sure that a backward graph finds in its inputs' memory the values that it was traced on."""

from collections.abc import Callable
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from kernsmith.backend.dequantization import dequantization_of
from kernsmith.backend.nodes import input_updates, is_tensor, traced, with_views
from kernsmith.backend.roles import is_product

aten = torch.ops.aten

Boxed = Callable[[list[Any]], Any]


def split_passes(
    joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **rest: Any
) -> tuple[GraphModule, GraphModule]:
    """PyTorch's split may save an input to recompute from, though the forward pass updates it."""
    changing = {*_updated(joint.graph), *filter(_is_tangent, joint.graph.nodes)}
    for product in filter(is_product, joint.graph.nodes):
        # Saving a dequantised matrix would store it.
        for step in (
            x for y in product.all_input_nodes for x in dequantization_of(y, changing).steps
        ):
            step.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)
            step.meta.setdefault("ac_graph_id", 0)
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **rest
    )
    # What the backward pass updates too must be the input itself.
    needed = {node.name for node in _updated(backward.graph)}
    updated = (node for node in _updated(forward.graph) if node.name not in needed)
    stale = {alias for node in updated for alias in with_views(node) if is_tensor(alias)}

    output = forward.graph.output_node()
    results: Any = output.args[0]
    saved = [_snapshot(x) if x in stale else x for x in results[num_fwd_outputs:]]
    output.args = ((*results[:num_fwd_outputs], *saved),)
    forward.recompile()
    return forward, backward


def _is_tangent(node: Node) -> bool:
    return node.name.startswith("tangents")


def _updated(graph: Graph) -> list[Any]:
    return [update.args[0] for update in input_updates(graph)]


def _snapshot(node: Node) -> Node:
    """A copy, taken before the updates that end its graph."""
    first_update, *_ = input_updates(node.graph)
    is_input = node.op == "placeholder"
    with node.graph.inserting_before(first_update if is_input else node.next):
        copy = node.graph.call_function(aten.clone.default, (node,))
    copy.meta["val"] = traced(node).clone()
    return copy


def with_plain_gradients(graph: Graph, backward: Boxed) -> Boxed:
    """Autograd may negate a gradient by setting a flag, or give zeros that have no memory.

    Dynamo's guards keep such tensors from a forward graph, but a backward graph has none.
    """
    inputs = graph.find_nodes(op="placeholder")
    positions = [index for index, node in enumerate(inputs) if _is_tangent(node)]

    def run(arguments: list[Any]) -> Any:
        for index in positions:
            if _is_lazy(arguments[index]):
                arguments[index] = arguments[index].clone()
        return backward(arguments)

    return run


def _is_lazy(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_neg() or value._is_zerotensor())
