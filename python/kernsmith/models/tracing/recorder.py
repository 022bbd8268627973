"""Writes a descriptor while tensor code runs on fake tensors."""

import contextlib
import operator
import re
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import SymInt, Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import OpOverload
from torch._prims_common import is_contiguous_or_false
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from kernsmith.backend import attention
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.nodes import traced
from kernsmith.backend.roles import Fallback
from kernsmith.backend.sizes import UntranslatableError
from kernsmith.backend.translations import is_known, translate
from kernsmith.backend.whole_graph import cannot_generate
from kernsmith.backend.writer import Writer

aten = torch.ops.aten


def _narrowed(x: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    sizes = list(x.shape)
    sizes[dim] = length
    return x.as_strided(sizes, x.stride())


def _attended(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Tensor:
    return query.new_empty(*query.shape[:-1], value.shape[-1])


# PyTorch would compose these of others, or ask what a size is. The descriptor's parser checks them.
_RESULTS: dict[Any, Callable[..., Tensor]] = {
    aten.linear.default: lambda x, weight, *_: x.new_empty(*x.shape[:-1], weight.shape[0]),
    aten.narrow.default: _narrowed,
    aten.scaled_dot_product_attention.default: _attended,
    attention.CAPPED: _attended,
}
# Whole, they are shorter to write and quicker to read.
_WHOLE = {*_RESULTS, aten.matmul.default, aten.reshape.default, aten.chunk.default}
_UNCHANGED = {aten.alias.default, aten.detach.default, aten.lift_fresh.default}
_RESULT_NAME = re.compile(r"t\d+(_\d+)?")  # As the writer makes them.
_FROM_END_TO_END = str((0, sys.maxsize))  # As text, since a symbolic size cannot be compared.


def _functional(op: OpOverload) -> Any:
    """`add` for `add_`, and `__lshift__` for `__ilshift__`."""
    name = op.overloadpacket.__name__
    if not op._schema.is_mutable or not name.endswith("_"):
        return None
    return getattr(aten, f"__{name[3:]}" if name.startswith("__i") else name[:-1], None)


def _results(op: dict[str, Any]) -> list[str]:
    return [op["out"]] if isinstance(op["out"], str) else op["out"]


@dataclass(frozen=True)
class _Piece:
    operands: list[str]
    ops: list[dict[str, Any]]
    result: Tensor
    result_name: str


class Recorder(TorchDispatchMode):
    """Its sizes have no values, so code that branches on one fails, and a trace holds for all.

    Tensors that are not fake, such as a model's buffers, are written out as constants.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.epoch = 0  # Changes when an earlier result may no longer be used for what it was.
        self._shapes = ShapeEnv()
        self._fake_mode = FakeTensorMode(shape_env=self._shapes)
        self._graph = Graph()
        self._writer = Writer(translate, {})
        self._nodes: dict[int, Node] = {}  # By the id of the tensor, which its node keeps alive.
        self._inputs: dict[str, Tensor] = {}
        self._pieces: dict[Hashable, _Piece] = {}
        self._refused: list[Fallback] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        # With no autograd, an op such as `linear` arrives whole.
        with torch.inference_mode(), enable_python_dispatcher(), self._fake_mode, self:
            yield

    def dim(self, name: str, least: int, typical: int, most: int) -> SymInt:
        size: SymInt = self._shapes.create_unbacked_symint()
        torch._check(size >= least)
        self._writer.dims.name(size, name, min=least, opt=typical, max=most)
        return size

    def input(self, name: str, dtype: torch.dtype, shape: Sequence[Any], **keys: Any) -> Tensor:
        if name not in self._inputs:
            self._inputs[name] = tensor = self.blank(dtype, shape)
            self._writer.declare(self._stand_in(tensor), name, **keys)
        return self._inputs[name]

    def blank(self, dtype: torch.dtype, shape: Sequence[Any]) -> Tensor:
        """A tensor that the descriptor does not have, and so that no recorded op may read."""
        with self._unrecorded():
            return torch.empty(shape, dtype=dtype, device="cpu")

    def repeat(
        self,
        key: Hashable,
        function: Callable[[], Any],
        tensors: Sequence[Tensor] = (),
        inputs: Sequence[str] = (),
    ) -> Any:
        """Gives `function()`, or copies the ops of an earlier call that had an equal key.

        The copy reads these tensors and inputs in place of that call's. Equal keys must mean equal
        code, over inputs of equal types. A call that reads any other tensor is never copied.
        """
        operands = [*map(self._name, tensors), *inputs]
        types = tuple(f"{x.dtype} {x.shape} {x.stride()}" for x in tensors)
        key = key, types, tuple(map(operands.index, operands))
        if piece := self._pieces.get(key):
            declared = self._writer.declared
            for old, new in zip(piece.operands[len(tensors) :], inputs, strict=True):
                if old in declared:
                    declared[new] = declared[old] | {"name": new}
            return self._copy(piece, operands)

        start = len(self._writer.ops)
        result = function()
        if isinstance(result, FakeTensor):
            piece = _Piece(operands, self._writer.ops[start:], result, self._name(result))
            if not self._reads_others(piece):
                self._pieces[key] = piece
        return result

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Takes back the ops of a block that fails."""
        start = len(self._writer.ops)
        try:
            yield
        except Exception:
            del self._writer.ops[start:]
            self.epoch += 1
            raise

    def descriptor(self, name: str, outputs: dict[str, Tensor]) -> dict[str, Any]:
        if self._refused:
            raise cannot_generate(self._refused)
        names = [self._writer.named_output(key, self._name(x)) for key, x in outputs.items()]
        return self._writer.descriptor(names, name=name)

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim":
            return op(*args, **kwargs)
        if op._schema.is_mutable and not isinstance(args[0], FakeTensor):
            self._refused.append(Fallback(str(op), "it changes a buffer of the model"))
        args, kwargs = tree_map_only(Tensor, self._fake, (args, kwargs))
        if op in _UNCHANGED or (op is aten.slice.Tensor and str(args[2:]) == _FROM_END_TO_END):
            return args[0]
        if (
            op not in _WHOLE
            and (result := self._decomposed(op, args, kwargs)) is not NotImplemented
        ):
            return result
        run: Callable[..., Any] = _RESULTS.get(op, op)
        result = run(*args, **kwargs)
        if any(isinstance(x, Tensor) for x in tree_leaves(result)):
            self._record(op, args, kwargs, result)
        return result

    def _decomposed(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        with self:
            result = op.decompose(*args, **kwargs)
            if result is not NotImplemented or is_known(op):
                return result
            if functional := _functional(op):
                return args[0].copy_(functional(*args, **kwargs))
            decompose = decompositions(fallback=False).get(op)
            return decompose(*args, **kwargs) if decompose else NotImplemented

    def _record(self, op: OpOverload, args: Any, kwargs: Any, result: Any) -> None:
        # Making a node with them would warn of symbolic sizes, which the writer takes as they are.
        node = self._graph.call_function(op)
        node.args, node.kwargs = tree_map_only(Tensor, lambda x: self._nodes[id(x)], (args, kwargs))
        node.meta["val"] = result
        try:
            if op is aten.copy_.default:
                self._check_write(args[0])
            self._writer.add(node)
        except UntranslatableError as reason:
            self._refused.append(Fallback(str(op), str(reason)))
        if isinstance(result, Tensor):
            self._nodes.setdefault(id(result), node)
            return
        for index, item in enumerate(result):
            self._nodes[id(item)] = part = self._graph.call_function(
                operator.getitem, (node, index)
            )
            part.meta["val"] = item
            if not self._refused:
                self._writer.add(part)

    def _check_write(self, target: Tensor) -> None:
        """A descriptor has PyTorch's views where it has PyTorch's layout, and so for these."""
        self.epoch += 1
        memory = target.untyped_storage()._cdata
        tensors = map(traced, self._nodes.values())
        base, *views = (x for x in tensors if x.untyped_storage()._cdata == memory)
        if not is_contiguous_or_false(base) or any(x.dtype != base.dtype for x in views):
            raise UntranslatableError("it writes memory that is permuted, or viewed as two types")

    def _fake(self, tensor: Tensor) -> Tensor:
        if isinstance(tensor, FakeTensor):
            return tensor
        with _disable_current_modes():
            data = tensor.tolist()
        fake = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
        name = self._writer.op("constant", data=data, dtype=tensor.dtype)
        self._writer.bind(self._stand_in(fake), name)
        return fake

    def _stand_in(self, tensor: Tensor) -> Node:
        self._nodes[id(tensor)] = node = self._graph.placeholder("x")
        node.meta["val"] = tensor
        return node

    def _name(self, tensor: Tensor) -> str:
        return "" if self._refused else str(self._writer.add(self._nodes[id(tensor)]))

    @contextlib.contextmanager
    def _unrecorded(self) -> Iterator[None]:
        with _disable_current_modes(), self._fake_mode:
            yield

    def _reads_others(self, piece: _Piece) -> bool:
        own = {*piece.operands, *(name for op in piece.ops for name in _results(op))}
        values = (value for op in piece.ops for value in op.values())
        words = [x for value in values for x in (value if isinstance(value, list) else [value])]
        others = {x for x in (*words, piece.result_name) if isinstance(x, str)} - own
        return any(name in self._writer.declared or _RESULT_NAME.fullmatch(name) for name in others)

    def _copy(self, piece: _Piece, operands: list[str]) -> Tensor:
        names = dict(zip(piece.operands, operands, strict=True))

        def renamed(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(renamed, value))
            return names.get(value, value) if isinstance(value, str) else value

        ops = self._writer.ops
        for op in piece.ops:
            for i, out in enumerate(_results(op)):
                names[out] = f"t{len(ops)}" + (f"_{i}" if i else "")
            ops.append({key: renamed(value) for key, value in op.items()})
        self.epoch += any(op["op"] == "copy_" for op in piece.ops)
        with self._unrecorded():
            result = torch.empty_like(piece.result)
        self._writer.bind(self._stand_in(result), names[piece.result_name])
        return result
