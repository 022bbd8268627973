"""Splits an ATen graph into regions of generated kernels, and a host graph that calls them.

PyTorch's ops keep their order. Ours wait until PyTorch needs one of their results, so that each
region is as large as it can be.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from kernsmith.backend.names import model_name, result_prefix, without_modules
from kernsmith.backend.nodes import (
    Size,
    device_of,
    first_operand,
    is_item,
    is_tensor,
    is_write,
    traced,
)
from kernsmith.backend.roles import Role, Roles, is_product
from kernsmith.backend.sizes import Source
from kernsmith.backend.streams import is_stream_op
from kernsmith.backend.translations import translate
from kernsmith.backend.writer import Callee, Writer, tensor_dtype

aten = torch.ops.aten

# Nodes that keep a region within a descriptor's limits. An end just after a product costs least.
_LARGE_REGION = 3_000
_LARGEST_REGION = 8_000


@dataclass(frozen=True)
class Region:
    descriptor: str
    device: torch.device
    output_dtypes: tuple[torch.dtype, ...]
    callees: tuple[Callee, ...] = ()


@dataclass
class Partition:
    host: Graph
    regions: dict[Region, str]  # The distinct ones, and the names that the host graph calls.
    calls: list[Region]


def partition(graph: Graph, roles: Roles) -> Partition:
    scheduler = _Scheduler(roles)
    for node in graph.nodes:
        scheduler.visit(node)
    return Partition(scheduler.host, scheduler.regions, scheduler.calls)


class _Scheduler:
    def __init__(self, roles: Roles) -> None:
        self.host = Graph()
        self.regions: dict[Region, str] = {}
        self.calls: list[Region] = []
        self._model = model_name()
        self._first_like: dict[Region, Region] = {}  # By the region without its modules' names.
        self._has_gpu = roles.has_gpu
        self._reads = roles.reads
        self._roles = roles.of
        self._sources = roles.sources
        self._inlined = roles.having(Role.VIEW, Role.CONSTANT)
        self._fresh = {n for n in roles.having(Role.COMPUTED, Role.CONSTANT) if not is_write(n)}
        self._values: dict[Node, Any] = {}  # What stands for each in the host graph.
        self._integers: dict[Source, Node] = {}
        self._waiting: dict[Node, None] = {}  # In the graph's order.

    def visit(self, node: Node) -> None:
        role = self._roles[node]
        if role is Role.PYTORCH:
            is_barrier = node.op == "output" or is_write(node) or is_stream_op(node)
            self._require(self._reads[node], everything=is_barrier)
            self._values[node] = self._run_in_pytorch(node)
        elif role is Role.SIZE:
            self._values[node] = self._size(traced(node))
        elif not is_item(node):
            device = device_of(node)
            foreign = [x for x in self._reads[node] if is_tensor(x) and device_of(x) != device]
            # A GPU's region reads 0-dim tensors on the CPU, and must do so before their update.
            is_barrier = self._has_gpu and device.type == "cpu" and is_write(node)
            self._require(foreign, everything=is_barrier)
            if role is Role.COMPUTED:
                # A backward graph may pick a result long after the op's region has run.
                items = (user for user in node.users if is_item(user) and is_tensor(user))
                self._waiting.update(dict.fromkeys([node, *items]))
                if len(self._waiting) > (_LARGE_REGION if is_product(node) else _LARGEST_REGION):
                    self._require([], everything=True)

    def _run_in_pytorch(self, node: Node) -> Node:
        copy = self.host.node_copy(node, self._value)
        copy.meta = {}  # Fake tensors would stay alive with the graph.
        if node.target in (aten.view.default, aten._unsafe_view.default):
            # A kernel of PyTorch's may give other strides than it promised while being traced.
            copy.target = aten.reshape.default
        return copy

    def _value(self, node: Node) -> Any:
        if node not in self._values:
            self._values[node] = self._run_in_pytorch(node)
        return self._values[node]

    # Integers.

    def _integer(self, source: Source) -> Any:
        if source.method is None:
            return self._values[source.node]
        if source not in self._integers:
            arguments = (self._values[source.node], source.axis)
            self._integers[source] = self.host.call_method(source.method, arguments)
        return self._integers[source]

    def _size(self, size: Size) -> Any:
        if isinstance(size, int):
            return size
        tracer = torch.fx.proxy.GraphAppendingTracer(self.host)
        symbols = {
            symbol: torch.fx.Proxy(self._integer(self._sources[symbol]), tracer)
            for symbol in size.node.expr.free_symbols
        }
        result = sympy_interp(PythonReferenceAnalysis, symbols, size.node.expr)
        return result.node if isinstance(result, torch.fx.Proxy) else result

    # Regions.

    def _base(self, node: Node) -> Node:
        while self._roles[node] is Role.VIEW:
            node = first_operand(node)
        return node

    def _readers(self, node: Node) -> Iterator[Node]:
        """What reads it, or a view of it."""
        waiting = [node]
        while waiting:
            alias = waiting.pop()
            for user in alias.users:
                if self._roles[user] is Role.VIEW:
                    waiting.append(user)
                elif self._roles[user] is Role.PYTORCH or alias in self._reads[user]:
                    yield user

    def _is_for_pytorch(self, node: Node) -> bool:
        return any(self._roles[reader] is Role.PYTORCH for reader in self._readers(node))

    def _require(self, nodes: Iterable[Node], *, everything: bool = False) -> None:
        """Runs the regions that give these nodes' memory."""
        bases = dict.fromkeys(map(self._base, nodes))
        lacking = [base for base in bases if base not in self._values]
        wanted = [*lacking, *self._waiting] if everything else lacking
        for device in dict.fromkeys(map(device_of, wanted)):
            local = [node for node in lacking if device_of(node) == device]
            self._add_region(self._members(local, device, everything), local, device)

    def _members(self, lacking: list[Node], device: torch.device, everything: bool) -> list[Node]:
        waiting = [node for node in self._waiting if device_of(node) == device]
        # What PyTorch will need anyway comes along, since it may share reads, and frees memory.
        members: set[Node] = set()
        stack = lacking + [node for node in waiting if self._is_for_pytorch(node)]
        while stack:
            node = self._base(stack.pop())
            if node in self._waiting and node not in members:
                members.add(node)
                stack += [*self._reads[node], *filter(is_item, node.users)]
        # Whatever reads an input's old value must come before its update.
        if everything or any(map(is_write, members)):
            return waiting
        return [node for node in waiting if node in members]

    def _add_region(self, members: list[Node], lacking: list[Node], device: torch.device) -> None:
        inside = set(members)
        escaping = (
            node
            for node in members
            if is_tensor(node) and any(reader not in inside for reader in self._readers(node))
        )
        outputs = [node for node in dict.fromkeys([*lacking, *escaping]) if not is_write(node)]

        writer = Writer(translate, self._sources, inlined=self._inlined, generated=self._fresh)
        for node in members:
            writer.prefix = result_prefix(node)
            writer.add(node)
            del self._waiting[node]
        writer.prefix = "t"
        descriptor = writer.text((writer.output(node) for node in outputs), name=self._model)
        arguments = [self._argument(node, device) for node in writer.inputs]
        arguments += [self._integer(source) for source in writer.dims.sources()]

        dtypes = tuple(traced(node).dtype for node in outputs)
        region = Region(descriptor, device, dtypes, tuple(writer.callees))
        common = replace(region, descriptor=without_modules(descriptor))
        region = self._first_like.setdefault(common, region)
        name = self.regions.setdefault(region, f"region{len(self.regions)}")
        call = self.host.create_node("call_module", name, tuple(arguments))
        self.calls.append(region)
        for index, node in enumerate(outputs):
            self._values[node] = self.host.call_function(operator.getitem, (call, index))
        for node in filter(is_write, members):
            self._values[node] = self._value(first_operand(node))

    def _argument(self, node: Node, device: torch.device) -> Any:
        value = self._value(node)
        if is_tensor(node) and device_of(node) == device:
            return value
        if is_tensor(node):
            value = self.host.call_method("item", (value,))
        # A fill, unlike a copy from the host, neither waits for the GPU nor breaks a capture.
        options: dict[str, Any] = {"dtype": tensor_dtype(node), "device": device}
        return self.host.call_function(torch.scalar_tensor, (value,), options)
