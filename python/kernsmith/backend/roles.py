"""Decides who computes each node of an ATen graph: a generated kernel, or PyTorch."""

import enum
import functools
import math
from dataclasses import dataclass, field

import torch
from torch._ops import OperatorBase, OpOverload
from torch.fx import Graph, Node

from kernsmith.backend import attention, native
from kernsmith.backend.nodes import (
    first_operand,
    hint,
    is_dense,
    is_item,
    is_tensor,
    is_view,
    is_write,
    traced,
    traced_tensors,
    with_views,
)
from kernsmith.backend.sizes import Sources, UntranslatableError, add_sources, follows_from
from kernsmith.backend.translations import translate
from kernsmith.backend.writer import Writer, dtype_name

aten = torch.ops.aten

_PRODUCTS = (
    aten._grouped_mm,
    aten._int_mm,
    aten.addmm,
    aten.addmv,
    aten.baddbmm,
    aten.bmm,
    aten.convolution,
    aten.dot,
    aten.mm,
    aten.mv,
)

# On a GPU, ours meet at an index in no fixed order.
_SCATTERS = (
    aten._unsafe_index_put,
    aten.index_add,
    aten.index_copy,
    aten.index_put,
    aten.index_reduce,
    aten.scatter,
    aten.scatter_add,
    aten.scatter_reduce,
)

# These compute no tensor, so running them in PyTorch is no fallback.
_BOOKKEEPING = (
    aten._assert_async,
    aten._assert_scalar,
    aten._local_scalar_dense,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
    aten.sym_numel,
    aten.sym_size,
    aten.sym_storage_offset,
    aten.sym_stride,
)
_MOST_REPEATED_OPS = 16
_MOST_REPEATED_ELEMENTS = 256


class Role(enum.Enum):
    PYTORCH = enum.auto()
    COMPUTED = enum.auto()  # By one region.
    VIEW = enum.auto()  # Taken anew by each region that reads it, and by PyTorch if it needs it.
    CONSTANT = enum.auto()  # Reads no memory, and is computed anew by each region that reads it.
    SIZE = enum.auto()  # Follows from earlier sizes, so asking for it need not end a region.


@dataclass(frozen=True)
class Fallback:
    """An op that PyTorch runs."""

    op: str
    reason: str


@dataclass
class Roles:
    has_gpu: bool
    of: dict[Node, Role] = field(default_factory=dict)
    # The nodes whose values each one needs. Those that only lend it a shape are left out.
    reads: dict[Node, list[Node]] = field(default_factory=dict)
    sources: Sources = field(default_factory=dict)
    reasons: dict[Node, str] = field(default_factory=dict)  # Why PyTorch computes these.

    def having(self, *roles: Role) -> set[Node]:
        return {node for node, role in self.of.items() if role in roles}

    def fallbacks(self) -> list[Fallback]:
        return [Fallback(str(node.target), self.reasons[node]) for node in sorted(self.reasons)]

    def hand_over(self, node: Node, reason: str) -> None:
        """Gives PyTorch an op that we could compute."""
        self.reasons[node] = reason
        for part in (node, *filter(is_item, node.users)):
            self.of[part], self.reads[part] = Role.PYTORCH, part.all_input_nodes


def is_product(node: Node) -> bool:
    """Whether PyTorch has a library for it: a matrix product, a convolution, or attention."""
    op = node.target
    return op in attention.FORWARD or getattr(op, "overloadpacket", None) in _PRODUCTS


def assign_roles(graph: Graph) -> Roles:
    """Everything that we can compute is ours."""
    roles = Roles(has_gpu=any(x.is_cuda for node in graph.nodes for x in traced_tensors(node)))
    judge = _Judge(graph, roles)
    for node in graph.nodes:
        roles.reads[node] = node.all_input_nodes
        roles.of[node] = judge.role(node)
        if roles.of[node] in (Role.PYTORCH, Role.SIZE):
            add_sources(roles.sources, node)
    return roles


class _Judge:
    def __init__(self, graph: Graph, roles: Roles) -> None:
        self._roles = roles
        self._costs: dict[Node, int] = {}  # The ops that each constant takes.
        self._addressed = _addressed(graph)

    def role(self, node: Node) -> Role:
        if is_item(node):
            parent = self._roles.of[first_operand(node)]
            return parent if is_tensor(node) else Role.PYTORCH
        if self._is_known_size(node):
            self._roles.reads[node] = []
            return Role.SIZE
        if not isinstance(node.target, OperatorBase) or self._is_bookkeeping(node):
            return Role.PYTORCH
        try:
            self._check(node)
            operands = _probe(node, self._roles.sources)
        except UntranslatableError as reason:
            if not is_view(node):
                self._roles.reasons[node] = str(reason)
            return Role.PYTORCH
        self._roles.reads[node] = operands
        if self._is_cheap_constant(node, operands):
            return Role.VIEW if is_view(node) else Role.CONSTANT
        return Role.VIEW if is_view(node) else Role.COMPUTED

    def _is_known_size(self, node: Node) -> bool:
        if node.target not in (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default):
            return False
        size = traced(node)
        return isinstance(size, int) or follows_from(self._roles.sources, size)

    def _is_bookkeeping(self, node: Node) -> bool:
        if getattr(node.target, "overloadpacket", None) in _BOOKKEEPING:
            return True
        if node.target in (aten.empty_strided.default, aten.new_empty_strided.default):
            return not is_dense(traced(node))
        # Beside a GPU's work, 0-dim tensors on the CPU carry Python's numbers.
        tensors = [x for part in (node, *node.all_input_nodes) for x in traced_tensors(part)]
        return self._roles.has_gpu and bool(tensors) and all(_is_host_scalar(x) for x in tensors)

    def _check(self, node: Node) -> None:
        op, results = node.target, traced_tensors(node)
        if not isinstance(op, OpOverload) or not results:
            raise UntranslatableError("Kernsmith has no such op")
        if torch.Tag.nondeterministic_seeded in op.tags and "attention" not in str(op):
            raise UntranslatableError("random numbers come from PyTorch's generator")
        if node.meta.get("unbacked_bindings"):
            raise UntranslatableError("its result's size depends on data")

        device = results[0].device
        must_repeat = device.type == "cuda" and torch.are_deterministic_algorithms_enabled()
        if must_repeat and op.overloadpacket in _SCATTERS:
            raise UntranslatableError("deterministic algorithms are on")
        operands = [x for part in node.all_input_nodes for x in traced_tensors(part)]
        for tensor in (*results, *operands):
            if tensor.layout != torch.strided or tensor.is_neg() or tensor._is_zerotensor():
                raise UntranslatableError("a tensor is not plain strided memory")
            if tensor.is_complex():
                raise UntranslatableError("Kernsmith has no complex numbers")
            if tensor.device.type not in ("cpu", "cuda"):
                raise UntranslatableError(f"Kernsmith does not run on {tensor.device.type}")
            if tensor.device != device and not _is_host_scalar(tensor):
                raise UntranslatableError("it moves data between devices")

        if is_write(node):
            aliases = with_views(first_operand(node))
            if any(self._roles.of.get(x) is Role.PYTORCH for x in aliases if is_view(x)):
                raise UntranslatableError("PyTorch holds a view of what it writes")
        elif node in self._addressed and not is_view(node) and not all(map(is_dense, results)):
            raise UntranslatableError("as_strided may read the gaps in its result")

    def _is_cheap_constant(self, node: Node, operands: list[Node]) -> bool:
        tensors = [operand for operand in operands if is_tensor(operand)]
        if not is_tensor(node) or any(operand not in self._costs for operand in tensors):
            return False
        cost = 1 + sum(self._costs[operand] for operand in tensors)
        elements = math.prod(hint(size) or 1 for size in traced(node).shape)
        if tensors and (cost > _MOST_REPEATED_OPS or elements > _MOST_REPEATED_ELEMENTS):
            return False
        self._costs[node] = cost
        return True


def _addressed(graph: Graph) -> set[Node]:
    """The nodes whose whole memory, gaps and all, an `as_strided` op may see."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        # A result with gaps, such as that of a copy into a slice, takes them from its operand.
        inherits = node in found and (is_view(node) or not all(map(is_dense, traced_tensors(node))))
        if node.op == "call_function" and (inherits or "as_strided" in str(node.target)):
            found.update(node.all_input_nodes[:1])
    return found


def _is_host_scalar(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dim() == 0


def _probe(node: Node, sources: Sources) -> list[Node]:
    """Tries the node as a descriptor of its own, and returns the nodes that it reads."""
    writer = Writer(translate, sources)
    names = writer.add(node)
    results = traced_tensors(node)
    for result in results:
        for size in (*result.shape, *result.stride()):
            writer.dims.size(size)
    types = _output_types(writer.text(names))
    if isinstance(types, str):
        raise UntranslatableError(types)
    if len(types) != len(results):
        raise UntranslatableError("it leaves some results out")
    for (dtype, shape), result in zip(types, results, strict=True):
        fits = len(shape) == result.dim() and all(
            hint(size) in (ours, None) for ours, size in zip(shape, result.shape, strict=True)
        )
        if not fits or dtype != dtype_name(result.dtype):
            raise UntranslatableError(f"Kernsmith's result would be {dtype} of shape {shape}")
    return writer.inputs


@functools.lru_cache(maxsize=4096)
def _output_types(descriptor: str) -> list[tuple[str, list[int]]] | str:
    """Or the parser's objection."""
    try:
        return native.output_types(descriptor)
    except ValueError as error:
        return str(error).partition(": ")[2]
