"""Makes a returned view of an updated input a view of that input.

In the traced graph it is a view of the input's new value. If the view takes a symbolic size,
AOTAutograd lays it over the input with that value's strides and offset, which may be others.
"""

from typing import Any

from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta
from torch.fx import Graph, Node

from kernsmith.backend.nodes import first_operand, input_updates, is_view


def return_views_of_inputs(graph: Graph, traced: ViewAndMutationMeta) -> None:
    inputs = graph.find_nodes(op="placeholder")[len(traced.tokens) :]
    updated = {first_operand(update): update for update in input_updates(graph)}
    output = graph.output_node()
    listed: Any = output.args[0]
    results = list(listed)

    first = len(traced.tokens) + traced.num_mutated_inp_runtime_indices
    for position, result in enumerate(traced.output_info, first):
        if result.output_type is not OutputType.alias_of_input or result.base_idx is None:
            continue
        changes, base = traced.input_info[result.base_idx], inputs[result.base_idx]
        if changes.mutates_data and not changes.mutates_metadata:
            with graph.inserting_before(output):
                results[position] = _same_view(results[position], updated.get(base, base))
    if results != list(listed):
        output.args = (tuple(results),)
        graph.eliminate_dead_code(lambda node: node.op != "call_function" or not is_view(node))


def _same_view(view: Node, base: Node) -> Node:
    if not is_view(view):
        return base
    parent = first_operand(view)
    new_parent = _same_view(parent, base)
    return view.graph.node_copy(view, lambda node: new_parent if node is parent else node)
