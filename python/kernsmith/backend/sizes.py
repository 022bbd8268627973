"""PyTorch's symbolic sizes as a descriptor's dims and size expressions."""

from dataclasses import dataclass, replace
from typing import Any, cast

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions

from kernsmith.backend.nodes import Size, hint, traced

_LARGEST = 2**48  # No tensor has more elements.
_TYPICAL = 1024  # Stands in for a size that depends on data.

_INFIX = (
    (sympy.Add, " + "),
    (sympy.Mul, " * "),
    (functions.FloorDiv, " // "),
    ((functions.Mod, functions.PythonMod), " % "),
)
_CALLS = (((sympy.Min, functions.Min), "min"), ((sympy.Max, functions.Max), "max"))


class UntranslatableError(Exception):
    """Says why an op stays with PyTorch."""


@dataclass(frozen=True)
class Source:
    """Where a running graph finds an integer: in a node, or in a size or stride of one."""

    node: Node
    method: str | None = None
    axis: int = 0
    is_size: bool = False  # Of some tensor, which need not be this node.


Sources = dict[sympy.Expr, Source]


def add_sources(sources: Sources, node: Node) -> None:
    """Notes the symbolic integers that become known once PyTorch has run the node."""
    value = traced(node)
    if isinstance(value, torch.SymInt):
        sources.setdefault(value.node.expr, Source(node))
    elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
        for method, sizes in (("size", value.shape), ("stride", value.stride())):
            for axis, size in enumerate(sizes):
                if isinstance(size, torch.SymInt):
                    first = sources.get(size.node.expr, Source(node, method, axis))
                    sources[size.node.expr] = replace(first, is_size=True)


def follows_from(sources: Sources, size: torch.SymInt) -> bool:
    """Whether integer arithmetic on the sources gives it."""
    parts = sympy.preorder_traversal(size.node.expr)
    return size.node.expr.free_symbols <= sources.keys() and all(x.is_integer for x in parts)


class Dims:
    """The dims of one descriptor. They are named in order of use, so equal layers read the same."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._names: dict[sympy.Expr, str] = {}
        self.bounds: dict[str, dict[str, int]] = {}

    def sources(self) -> list[Source]:
        return [self._sources[expression] for expression in self._names]

    def name(self, size: torch.SymInt, name: str, **bounds: int) -> None:
        """Makes a dim of a size that has none yet. Bounds that are not given are PyTorch's."""
        expression, shapes = size.node.expr, cast(ShapeEnv, size.node.shape_env)
        self._names[expression] = name
        self.bounds[name] = _bounds(expression, shapes, is_size=True) | bounds

    def size(self, size: Size) -> int | str:
        if isinstance(size, int):
            return size
        expression, shapes = size.node.expr, cast(ShapeEnv, size.node.shape_env)
        if expression.is_Integer:
            return int(expression)
        # Only a size that is written as 1 broadcasts.
        if hint(size) == 1 and shapes._maybe_evaluate_static(sympy.Eq(expression, 1)) is sympy.true:
            return 1
        return self._text(expression, shapes)

    def holds(self, number: torch.SymInt) -> bool:
        """Whether dims are wide enough for it. They are for sizes, but not for a seed or a time."""
        shapes = cast(ShapeEnv, number.node.shape_env)
        return all(
            shapes.bound_sympy(symbol).upper <= _LARGEST
            or (symbol in self._sources and self._sources[symbol].is_size)
            for symbol in number.node.expr.free_symbols
        )

    def _text(self, expression: sympy.Expr, shapes: ShapeEnv) -> str:
        known = len(self._names)
        try:
            return self._spelled_out(expression, shapes)
        except UntranslatableError:
            for _ in range(len(self._names) - known):
                del self.bounds[self._names.popitem()[1]]
            return self._dim(expression, shapes)

    def _spelled_out(self, expression: sympy.Expr, shapes: ShapeEnv) -> str:
        if expression.is_Integer:
            return f"({expression})" if expression < 0 else str(expression)
        if isinstance(expression, sympy.Pow) and expression.exp.is_Integer and expression.exp > 0:
            return (
                "(" + " * ".join([self._text(expression.base, shapes)] * int(expression.exp)) + ")"
            )
        for kinds, sign in _INFIX:
            if isinstance(expression, kinds):
                return "(" + sign.join(self._text(part, shapes) for part in expression.args) + ")"
        for kinds, name in _CALLS:
            if isinstance(expression, kinds):
                first, *rest = (self._text(part, shapes) for part in expression.args)
                return f"{name}(" * len(rest) + first + "".join(f", {part})" for part in rest)
        raise UntranslatableError

    def _dim(self, expression: sympy.Expr, shapes: ShapeEnv) -> str:
        if expression not in self._names:
            source = self._sources.get(expression)
            if source is None:
                raise UntranslatableError(f"a descriptor cannot state the size {expression}")
            name = f"d{len(self._names)}"
            self.bounds[name] = _bounds(expression, shapes, is_size=source.method is not None)
            self._names[expression] = name
        return self._names[expression]


def _bounds(expression: sympy.Expr, shapes: ShapeEnv, *, is_size: bool) -> dict[str, int]:
    known: Any = shapes.bound_sympy(expression)
    if known.lower < 0 and not is_size:
        raise UntranslatableError(f"the size {expression} may be negative")
    least, most = int(max(known.lower, 0)), int(min(known.upper, _LARGEST))
    seen = expression.xreplace(shapes.backed_var_to_val)
    typical = int(seen) if sympy.sympify(seen).is_Integer else _TYPICAL
    return {"min": least, "opt": min(max(typical, least), most), "max": most}
