"""Writes a descriptor, one ATen node at a time."""

import json
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._prims_common import (
    ELEMENTWISE_TYPE_PROMOTION_KIND,
    dtype_to_type,
    elementwise_dtypes,
)
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from kernsmith.backend.nodes import (
    Size,
    first_operand,
    is_item,
    is_tensor,
    may_overlap_itself,
    traced,
)
from kernsmith.backend.sizes import Dims, Sources, UntranslatableError

Names = str | list[str]
Outputs = str | Iterable[str | dict[str, Any]]

_WIDEST: dict[type, torch.dtype] = {
    torch.SymBool: torch.bool,
    bool: torch.bool,
    torch.SymInt: torch.int64,
    int: torch.int64,
    torch.SymFloat: torch.float64,
    float: torch.float64,
}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tensor_dtype(node: Node) -> torch.dtype:
    """The dtype of the tensor that carries a node's value, which may be a number."""
    value = traced(node)
    return value.dtype if isinstance(value, torch.Tensor) else _WIDEST[type(value)]


def _is_measured(before: Size, after: Size) -> bool:
    return str(before) != str(after) and not (isinstance(before, int) and isinstance(after, int))


@dataclass(frozen=True)
class Callee:
    """A descriptor that another calls, and the user's kernels for it."""

    name: str
    descriptor: bytes
    kernels: bytes
    dims: tuple[tuple[str, int], ...]  # To tune at.


class Writer:
    """Operands that it has not met become inputs, unless they are `inlined`: it adds those.

    Tensors are named in order of use, so that equal layers give equal text.
    """

    def __init__(
        self,
        translate: Callable[["Writer", Node], Names],
        sources: Sources,
        *,
        inlined: Container[Node] = (),
        generated: Container[Node] = (),
        prefix: str = "t",  # Of the names of ops' results.
    ) -> None:
        self.dims = Dims(sources)
        self.inputs: list[Node] = []
        self._translate = translate
        self._inlined = inlined
        self._generated = generated
        self.prefix = prefix
        self._names: dict[Node, Names] = {}
        self._open: list[Node] = []  # Those being translated, innermost last.
        self.declared: dict[str, dict[str, Any]] = {}  # The entries of "inputs", by name.
        self.ops: list[dict[str, Any]] = []
        self.callees: dict[Callee, None] = {}

    @property
    def node(self) -> Node:
        return self._open[-1]

    @property
    def result(self) -> Any:
        return traced(self.node)

    def add(self, node: Node) -> Names:
        if node not in self._names:
            self._open.append(node)
            self._names[node] = self._item(node) if is_item(node) else self._translate(self, node)
            self._open.pop()
        return self._names[node]

    def declare(self, node: Node, name: str, **keys: Any) -> None:
        """Makes it an input, which is contiguous unless the keys give strides."""
        shape = self.sizes(traced(node).shape) if is_tensor(node) else []
        dtype = dtype_name(tensor_dtype(node))
        self._names[node] = name
        self.inputs.append(node)
        self.declared[name] = {"name": name, "dtype": dtype, "shape": shape, **keys}

    def bind(self, node: Node, name: str) -> None:
        """Says which tensor of the descriptor a node stands for."""
        self._names[node] = name

    def op(self, name: str, *operands: Any, **attributes: Any) -> str:
        """Appends an op, and returns its result's name. Arguments may be nodes or names."""
        return self.op_with_results(1, name, *operands, **attributes)[0]

    def op_with_results(self, count: int, name: str, /, *operands: Any, **named: Any) -> list[str]:
        entry = {"op": name, **{key: self._argument(value) for key, value in named.items()}}
        if operands:
            entry["in"] = self._argument(operands)
        names = [f"{self.prefix}{len(self.ops)}" + (f"_{i}" if i else "") for i in range(count)]
        self.ops.append({"out": names if count != 1 else names[0], **entry})
        return names

    def with_traced_sizes(self, names: Names) -> Names:
        """The results, with the sizes that the op changed written as PyTorch simplified them.

        A descriptor would clip `x[i : i + 1]` to at most one row, and that does not broadcast.
        """
        operands = [traced(operand) for operand in self.node.all_input_nodes]
        if not has_free_symbols(operands):
            return names

        def restate(name: str, result: torch.Tensor) -> str:
            before = operands[0].shape if operands[0].dim() == result.dim() else ()
            for axis, size in enumerate(result.shape):
                if not before or _is_measured(before[axis], size):
                    name = self.op("narrow", name, dim=axis, start=0, length=size)
            return name

        if isinstance(names, str):
            return restate(names, self.result)
        return list(map(restate, names, self.result))

    def descriptor(self, outputs: Outputs, **keys: Any) -> dict[str, Any]:
        listed = [outputs] if isinstance(outputs, str) else list(outputs)
        parts = {"inputs": list(self.declared.values()), "ops": self.ops, "outputs": listed}
        return {"version": 1, **keys, "dims": self.dims.bounds, **parts}

    def text(self, outputs: Outputs, **keys: Any) -> str:
        return json.dumps(self.descriptor(outputs, **keys))

    def named_output(self, name: str, tensor: Names) -> str:
        self.ops.append({"out": name, "op": "alias", "in": [tensor]})
        return name

    def output(self, node: Node) -> dict[str, Any]:
        """An entry of "outputs", with the strides that PyTorch would give the node."""
        self._open.append(node)
        # Several nodes may stand for one tensor, and each output needs its own name.
        name = self.op("alias", node)
        self._open.pop()
        return {"name": name, **self._layout(node)}

    def _item(self, node: Node) -> str:
        index: Any = node.args[1]
        return self.add(first_operand(node))[index]

    def _argument(self, value: Any) -> Any:
        if isinstance(value, Node):
            return self._tensor(value) if is_tensor(value) else self._promoted_as_number(value)
        if isinstance(value, list | tuple):
            return [self._argument(item) for item in value]
        if isinstance(value, torch.SymInt):
            return self.dims.size(value)
        if isinstance(value, torch.dtype):
            return dtype_name(value)
        if value is None or isinstance(value, bool | int | float | str):
            return value
        raise UntranslatableError(f"a descriptor cannot hold the argument {value!r}")

    def _tensor(self, node: Node) -> Names:
        if node in self._inlined and self._is_local(node):
            return self.add(node)
        if node not in self._names:
            self.sizes(traced(node).shape)  # Dims are named in order of use, the shape's first.
            self.declare(node, f"x{len(self.inputs)}", **self._layout(node))
        return self._names[node]

    def _is_local(self, node: Node) -> bool:
        """A 0-dim tensor on the CPU may be an operand on a GPU, and reaches it as an input."""
        result = self.result
        return bool(
            traced(node).device
            == (result[0] if isinstance(result, tuple | list) else result).device
        )

    def number(self, node: Node) -> Any:
        """A literal, a size, or else the name of a 0-dim input of the widest dtype."""
        value = traced(node)
        if isinstance(value, bool | int | float):
            return value
        if type(value) not in _WIDEST:
            raise UntranslatableError(f"a descriptor cannot hold the argument {node}")
        if isinstance(value, torch.SymInt) and (self.dims.holds(value) or not self._is_pointwise()):
            try:
                return self.dims.size(value)
            except UntranslatableError:
                pass
        if node not in self._names:
            self.declare(node, f"x{len(self.inputs)}")
        return self._names[node]

    def _is_pointwise(self) -> bool:
        return torch.Tag.pointwise in getattr(self.node.target, "tags", ())

    def _promoted_as_number(self, node: Node) -> Any:
        """A number that changes arrives as a 0-dim tensor, which would rank higher in promotion."""
        number = self.number(node)
        tensors = [traced(operand) for operand in self.node.all_input_nodes if is_tensor(operand)]
        if number != self._names.get(node) or not tensors or not self._is_pointwise():
            return number
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        _, dtype = elementwise_dtypes(*tensors, traced(node), type_promotion_kind=kind)
        if any(t.dim() > 0 and dtype_to_type(t.dtype) is dtype_to_type(dtype) for t in tensors):
            return number
        return self.op("cast", number, dtype=dtype)

    def _layout(self, node: Node) -> dict[str, Any]:
        tensor = traced(node)
        # Some functional ops inherit their operand's overlaps, which no result of ours can have.
        if node in self._generated and may_overlap_itself(tensor):
            return {}
        return {"strides": self.sizes(tensor.stride())}

    def sizes(self, sizes: Sequence[Size]) -> list[int | str]:
        return [self.dims.size(size) for size in sizes]
