"""Keeps the order of a function that names streams or events.

Tracing by AOTAutograd may drop a wait, moves updates of inputs past an event, and only notes each
op's stream. So Dynamo's graph is cut at each of them, and the pieces are compiled one by one.
"""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index
from torch._dynamo.utils import to_fake_tensor
from torch._guards import TracingContext
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.utils._pytree import tree_any_only, tree_map_only

from kernsmith.backend.overlap import Function

Compiler = Callable[[GraphModule, Sequence[Any]], Function]

_WAITS = (torch.cuda.synchronize, torch.accelerator.synchronize)
_DATA = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)


def uses_streams(graph: Graph) -> bool:
    return any(_stream_of(node) is not None or is_stream_op(node) for node in graph.nodes)


def is_stream_op(node: Node) -> bool:
    name = getattr(node.target, "_qualified_op_name", None) or getattr(node.target, "_name", "")
    is_listed = name.startswith("streams::") or node.target in _WAITS
    return is_listed or _touches(node, (torch.Stream, torch.Event))


def compile_in_pieces(module: GraphModule, inputs: Sequence[Any], compiler: Compiler) -> Function:
    outer = _cut(module)
    fake_mode: Any = TracingContext.get().fake_mode
    fakes = tree_map_only(torch.Tensor, lambda x: to_fake_tensor(x, fake_mode), list(inputs))
    with torch.set_grad_enabled(torch.is_grad_enabled()):
        _Rehearsal(outer, compiler, fake_mode).run(*fakes)
    return outer.forward


def _stream_of(node: Node) -> int | None:
    """Its place in Dynamo's table of outside objects. None for the caller's stream."""
    stream: int | None = node.meta.get("custom", {}).get("stream")
    return stream


def _touches(node: Node, kinds: Any) -> bool:
    values = [each.meta.get("example_value") for each in (node, *node.all_input_nodes)]
    return tree_any_only(kinds, lambda _: True, values)


class _Piece(torch.nn.Module):
    def __init__(self, module: GraphModule, stream: int | None) -> None:
        super().__init__()
        self.module, self.stream = module, stream
        self.compiled: Function = module.forward

    def forward(self, *arguments: Any) -> Any:
        if self.stream is None:
            return self.compiled(*arguments)
        stream: Any = get_external_object_by_index(self.stream)
        with torch.get_device_module(stream.device).stream(stream):
            return self.compiled(*arguments)


def _cut(module: GraphModule) -> GraphModule:
    """A graph of pieces, stream ops, and switches such as autocast's, which outlast a piece."""
    outer = Graph()
    pieces: dict[str, Any] = {}
    values: dict[Node, Any] = {}
    inputs = module.graph.find_nodes(op="placeholder")
    sizes = [node for node in inputs if _touches(node, torch.SymInt)]
    nodes = [node for node in module.graph.nodes if node.op != "output" and not _is_body(node)]
    for (is_work, stream), group in itertools.groupby(nodes, dict(_places(nodes)).__getitem__):
        if not is_work:
            for node in group:
                values[node] = outer.node_copy(node, values.__getitem__)
            continue
        piece, operands, results = _extract(module, list(group), sizes)
        name = f"piece{len(pieces)}"
        pieces[name] = _Piece(piece, stream)
        call = outer.call_module(name, tuple(values[node] for node in operands))
        for index, node in enumerate(results):
            values[node] = outer.call_function(operator.getitem, (call, index))

    # A tensor that is freed goes back to its own stream, while another may still be reading it.
    outputs = torch.fx.map_arg(module.graph.output_node().args[0], values.__getitem__)
    outer.output(outer.call_function(operator.getitem, ((outputs, *values.values()), 0)))
    names = [str(node.target) for node in outer.find_nodes(op="get_attr")]
    return GraphModule(pieces | {name: operator.attrgetter(name)(module) for name in names}, outer)


def _places(nodes: list[Node]) -> Iterator[tuple[Node, tuple[bool, int | None]]]:
    """Whether each belongs in a piece, and on which stream. A `torch.func` call stays whole."""
    depth, stream = 0, None
    for node in nodes:
        name = getattr(node.target, "__name__", "")
        stream = stream if depth else _stream_of(node)
        depth += name.endswith("increment_nesting")
        is_in_transform = depth > 0 or name.startswith("_saved_tensors_hooks")
        is_work = node.op.startswith("call") and _touches(node, _DATA) and not is_stream_op(node)
        yield node, (is_in_transform or is_work, stream)
        depth -= name.endswith("decrement_nesting")


def _is_body(node: Node) -> bool:
    """Whether it names a subgraph, such as a branch of `torch.cond`."""
    owner = node.graph.owning_module
    return node.op == "get_attr" and callable(operator.attrgetter(str(node.target))(owner))


def _extract(
    module: GraphModule, nodes: list[Node], sizes: list[Node]
) -> tuple[GraphModule, list[Node], list[Node]]:
    """The nodes as a module, with the nodes that it takes and those that it gives."""
    graph, inside = Graph(), set(nodes)
    read = dict.fromkeys([*sizes, *(x for node in nodes for x in node.all_input_nodes)])
    operands = [node for node in read if node not in inside and not _is_body(node)]
    copies = {node: graph.placeholder(node.name) for node in operands}
    for node in (*filter(_is_body, read), *nodes):
        copies[node] = copy = graph.node_copy(node, copies.__getitem__)
        notes = copy.meta.get("custom", {})
        copy.meta["custom"] = {key: note for key, note in notes.items() if key != "stream"}
    results = [node for node in nodes if not inside.issuperset(node.users)]
    graph.output(tuple(copies[node] for node in results))
    return GraphModule(module, graph), operands, results


class _Rehearsal(Interpreter):
    """Runs the outer graph on fake tensors, and compiles each piece for what reaches it."""

    def __init__(self, outer: GraphModule, compiler: Compiler, fake_mode: Any) -> None:
        super().__init__(outer)
        self._compiler, self._fake_mode = compiler, fake_mode

    def run_node(self, node: Node) -> Any:
        if is_stream_op(node):
            return node.meta.get("example_value")
        if node.op == "get_attr":
            return self._fake_mode.from_tensor(super().run_node(node), static_shapes=True)
        if node.op != "call_module":
            return super().run_node(node)
        piece = self.fetch_attr(str(node.target))
        arguments, _ = self.fetch_args_kwargs_from_env(node)
        piece.compiled = self._compiler(piece.module, arguments)
        with self._fake_mode, self._fake_mode.shape_env.ignore_fresh_unbacked_symbols():
            return piece.module(*arguments)
