"""The sizes that `torch.export` left dynamic, and all that its trace assumes of them."""

import re
from collections.abc import Mapping
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.export import Dim, ExportedProgram
from torch.fx import Node
from torch.utils._pytree import tree_leaves
from torch.utils._sympy import functions

from kernsmith.backend.nodes import traced
from kernsmith.backend.whole_graph import NamedDim
from kernsmith.exporting.names import Namespace


def dims_of(
    program: ExportedProgram, inputs: Mapping[str, Node], dynamic_shapes: Any, names: Namespace
) -> dict[str, NamedDim]:
    """A `Dim` keeps its name, and any other takes its first place's: "x_0" for x's axis 0."""
    declared = {_root(x).__name__: _root(x) for x in tree_leaves(dynamic_shapes) if _is_named(x)}
    dims: dict[sympy.Symbol, tuple[str, NamedDim]] = {}
    for name, node in inputs.items():
        value = traced(node)
        for axis, size in enumerate(value.shape if isinstance(value, torch.Tensor) else [value]):
            if not isinstance(size, torch.SymInt):
                continue
            shapes: Any = size.node.shape_env
            for symbol in size.node.expr.free_symbols - dims.keys():
                given = declared.get(_debug_name(shapes, symbol))
                if given is not None:
                    own, least = names.claim(given.__name__), given.min
                else:
                    own = name if size is value else names.claim(_identifier(f"{name}_{axis}"))
                    # A trace takes a size to be 2 or more, and PyTorch runs it on 1 all the same.
                    least = int(program.range_constraints[symbol].lower)
                    least = 1 if least == 2 else least
                whole = shapes.create_symintnode(symbol, hint=int(shapes.backed_var_to_val[symbol]))
                dims[symbol] = own, NamedDim(whole, least)
    return dict(dims.values())


def assumptions_of(program: ExportedProgram) -> list[torch.SymInt]:
    """Sizes that are negative where the module would take another path than it was traced on."""
    shapes: Any = torch._guards.detect_fake_mode([traced(x) for x in program.graph.nodes])
    shapes = shapes and shapes.shape_env
    if shapes is None:
        return []
    checks = program.graph.find_nodes(
        op="call_function", target=torch.ops.aten._assert_scalar.default
    )
    checked = (traced(check.args[0]) for check in checks if isinstance(check.args[0], Node))
    conditions = [guard.expr for guard in shapes.guards]
    conditions += [x.node.expr for x in checked if isinstance(x, torch.SymBool)]
    margins = []
    for condition in dict.fromkeys(each.xreplace(shapes.replacements) for each in conditions):
        # What depends on data is refused later, with the op that reads it.
        is_of_sizes = condition.free_symbols <= shapes.backed_var_to_val.keys()
        if is_of_sizes and shapes._maybe_evaluate_static(condition, axioms=()) is not sympy.true:
            margins.append(shapes.create_symintnode(_margin(condition), hint=None))
    return margins


def _margin(condition: Any) -> Any:
    """At least 0 if the condition holds, and else less."""
    if isinstance(condition, sympy.And | sympy.Or):
        join = functions.Min if isinstance(condition, sympy.And) else functions.Max
        return join(*map(_margin, condition.args))
    if isinstance(condition, sympy.Not):
        return -1 - _margin(condition.args[0])
    if isinstance(condition, sympy.Eq | sympy.Ne):
        distance = functions.Max(condition.lhs - condition.rhs, condition.rhs - condition.lhs)
        return -distance if isinstance(condition, sympy.Eq) else distance - 1
    if isinstance(condition, sympy.Rel):
        return condition.gts - condition.lts - isinstance(condition, sympy.Gt | sympy.Lt)
    raise NotImplementedError(
        f"torch.export assumed {condition} of the sizes, which an exported program cannot check: "
        "leave those sizes out of dynamic_shapes"
    )


def _is_named(dim: object) -> bool:
    return isinstance(dim, Dim) and dim.min != dim.max


def _root(dim: Any) -> Any:
    return getattr(dim, "root", dim)


def _debug_name(shapes: Any, symbol: sympy.Symbol) -> str:
    sources = (source.name for source in shapes.var_to_sources.get(symbol, ()))
    return next((shapes.source_name_to_debug_name.get(name, name) for name in sources), "")


def _identifier(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)
