"""Fixes the sizes of filters and packed weights, and their formats' integers, if traced as varying.

Under `dynamic=True` even a block's length and a field's width are symbols.
"""

from collections import defaultdict
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch._guards import CompileContext, TracingContext
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_symbols

from kernsmith.backend import attention
from kernsmith.backend.dequantization import dequantization_of
from kernsmith.backend.nodes import bytes_of, traced
from kernsmith.backend.roles import is_product

aten = torch.ops.aten

# For each function that Dynamo compiles, the first value of each integer, by where it comes from.
_first_values: dict[int | None, dict[str, int]] = defaultdict(dict)


def fix_sizes_of_weights(graph: Graph) -> None:
    """Guards on each, unless it is marked dynamic, or had another value in an earlier compile."""
    compile_id = CompileContext.current_compile_id()
    if compile_id is None:
        return
    if compile_id.frame_compile_id == 0:  # Dynamo numbers functions anew after a reset.
        _first_values.pop(compile_id.frame_id, None)
    products = [node for node in graph.nodes if is_product(node)]
    dequantizers = {
        product: found for product in products if (found := _symbols_of_dequantizer(product))
    }
    if not dequantizers:
        return

    first = _first_values[compile_id.frame_id]
    shapes: Any = TracingContext.get().fake_mode.shape_env  # type: ignore[union-attr]
    varying = _known_to_vary(shapes)

    def fix(symbols: set[sympy.Symbol]) -> None:
        for symbol in sorted((symbols & shapes.backed_var_to_val.keys()) - varying, key=str):
            value = int(shapes.backed_var_to_val[symbol])
            if all(first.setdefault(x.name, value) == value for x in shapes.var_to_sources[symbol]):
                shapes.evaluate_expr(sympy.Eq(symbol, value))

    fix(set().union(*dequantizers.values()))
    for product in dequantizers:
        fix(_other_names_for_k(product))
    _fold_known_integers(graph)


def _symbols_of_dequantizer(product: Node) -> set[sympy.Symbol]:
    """Of a matrix product's factors, the weights are the larger."""
    filters = product.all_input_nodes[1:] if product.target is aten.convolution.default else []
    steps = dequantization_of(max(filters or product.all_input_nodes, key=bytes_of)).steps
    nodes = (node for step in steps for node in (step, *step.all_input_nodes))
    values = map(traced, (*filters, *nodes))
    return set(free_symbols([x for x in values if isinstance(x, torch.Tensor | torch.SymInt)]))


def _other_names_for_k(product: Node) -> set[sympy.Symbol]:
    """PyTorch may guard that the factors' K are equal, and yet keep a symbol for one."""
    if product.target in attention.FORWARD:
        return set()
    operands = [traced(x) for x in product.args if isinstance(x, Node)]
    if product.target is aten.convolution.default:
        return set(free_symbols(operands[0].size(1)))
    left, right = operands[:2] if product.target is aten._grouped_mm.default else operands[-2:]
    ours, theirs = free_symbols(left.size(-1)), free_symbols(right.size(max(right.dim() - 2, 0)))
    return set() if ours and theirs else {*ours, *theirs}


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
