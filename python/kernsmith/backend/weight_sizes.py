"""Fixes the sizes of packed weights that PyTorch traced as varying.

Under `dynamic=True` even a block's length is a symbol, and finding a code then takes divisions.
"""

from collections import defaultdict
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch._guards import CompileContext, TracingContext
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_symbols

from kernsmith.backend.decoding import decoding_of
from kernsmith.backend.nodes import bytes_of, traced, traced_tensors
from kernsmith.backend.roles import is_product

# For each function that Dynamo compiles, the first value of each size, by the size's source.
_first_values: dict[int | None, dict[str, int]] = defaultdict(dict)


def fix_sizes_of_weights(graph: Graph) -> None:
    """Guards on each, unless it is marked as dynamic, or had another value in an earlier compile."""
    symbols = _sizes_of_weights(graph)
    compile_id = CompileContext.current_compile_id()
    if compile_id is None:
        return
    if compile_id.frame_compile_id == 0:  # Dynamo numbers functions anew after a reset.
        _first_values.pop(compile_id.frame_id, None)
    if not symbols:
        return

    first = _first_values[compile_id.frame_id]
    shapes: Any = TracingContext.get().fake_mode.shape_env  # type: ignore[union-attr]
    backed = symbols & shapes.backed_var_to_val.keys()
    for symbol in sorted(backed - _known_to_vary(shapes), key=str):
        value = int(shapes.backed_var_to_val[symbol])
        if all(first.setdefault(x.name, value) == value for x in shapes.var_to_sources[symbol]):
            shapes.evaluate_expr(sympy.Eq(symbol, value))
    _fold_known_integers(graph)


def _sizes_of_weights(graph: Graph) -> set[sympy.Symbol]:
    """Of a product's factors, the weights are the larger."""
    nodes: set[Node] = set()
    for product in filter(is_product, graph.nodes):
        decoding = decoding_of(max(product.all_input_nodes, key=bytes_of))
        nodes |= decoding.steps | decoding.stored
    return set(free_symbols([tensor for node in nodes for tensor in traced_tensors(node)]))


def _known_to_vary(shapes: Any) -> set[sympy.Symbol]:
    """Dynamo puts a constraint on a size that the user marked, or that it has seen change."""
    sizes = []
    for tracked in shapes.tracked_fakes or ():
        constraints = getattr(tracked.symbolic_context, "constraint_sizes", None) or ()
        sizes += [tracked.fake.size(axis) for axis, each in enumerate(constraints) if each]
    return set(free_symbols(sizes))


def _fold_known_integers(graph: Graph) -> None:
    """Or each call would work them out in Python."""

    def folded(node: Node) -> Any:
        value = traced(node)
        is_known = isinstance(value, torch.SymInt) and value.node.expr.is_Integer
        # One that comes from data is known only because the graph goes on to check it.
        return int(value) if is_known and not node.meta.get("unbacked_bindings") else node

    for node in reversed(graph.nodes):
        if node.op != "call_function":
            continue
        if folded(node) is not node and not node.users:
            graph.erase_node(node)
        else:
            node.args, node.kwargs = map_arg((node.args, node.kwargs), folded)
