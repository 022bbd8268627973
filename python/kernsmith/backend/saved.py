"""A compiled graph that PyTorch's `aot_compile` can save, so that a later process traces nothing.

It holds descriptors, and the host graph between them. Their binaries come from the store.
"""

import dataclasses
import io
import operator
import pickle
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._dynamo.aot_compile_types import SerializableCallable
from torch._functorch._aot_autograd.schemas import ViewAndMutationMeta
from torch._ops import OpOverload
from torch.fx import Graph, Node, map_arg
from torch.fx.node import map_aggregate

from kernsmith.backend import native
from kernsmith.backend.graph import CompiledGraph
from kernsmith.backend.options import Options
from kernsmith.backend.regions import build_regions, link
from kernsmith.backend.shortcut import work_of_wrapper

# What `aot_compile` turns on, to save AOTAutograd's results. That would take Inductor's classes.
_CACHE_SETTINGS = ("force_autograd_cache", "bundled_autograd_cache", "strict_autograd_cache")


def is_to_be_saved() -> bool:
    return bool(torch._functorch.config.force_autograd_cache)


def without_autograd_cache() -> AbstractContextManager[Any]:
    patch: AbstractContextManager[Any] = torch._functorch.config.patch(
        dict.fromkeys(_CACHE_SETTINGS, False)
    )
    return patch


def refuse_unless_saveable(
    graph: Graph, traced: ViewAndMutationMeta, inputs: Sequence[Any], *, is_inference: bool
) -> None:
    reason = work_of_wrapper(graph, traced, inputs) if is_inference else "needs gradients"
    if reason:
        raise NotImplementedError(f"Kernsmith cannot save a function that {reason}")


class SavedGraph(SerializableCallable):
    def __init__(self, graph: CompiledGraph, options: Options, written: list[int]) -> None:
        self._state = graph.parts, graph.constants, options, written
        self._forward, self._written = graph.host.forward, written

    def __call__(self, *arguments: Any) -> Any:
        if self._written:
            if native.any_overlap(arguments, self._written):
                raise RuntimeError("a saved function cannot update an input that overlaps another")
            torch.autograd.graph.increment_version([arguments[i] for i in self._written])
        with torch.no_grad(), torch._C._DisableAutocast():
            return self._forward(list(arguments))

    @classmethod
    def serialize_compile_artifacts(cls, fn: "SavedGraph") -> bytes:
        data = io.BytesIO()
        _GraphPickler(data).dump(fn._state)
        return data.getvalue()

    @classmethod
    def deserialize_compile_artifacts(cls, data: bytes) -> "SavedGraph":
        parts, constants, options, written = pickle.loads(data)
        host = link(parts, build_regions(parts, options), constants)
        return cls(CompiledGraph(host, parts, constants), options, written)


@dataclasses.dataclass(frozen=True)
class _Result:
    """Of the node at this position."""

    position: int


class _GraphPickler(pickle.Pickler):
    """FX would pickle a graph as code, and trace that again."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, OpOverload):
            return _op_named, (str(value),)
        if not isinstance(value, Graph):
            return NotImplemented
        result_of: Any = {node: _Result(position) for position, node in enumerate(value.nodes)}.get
        steps = [(x.op, x.target, *map_arg((x.args, x.kwargs), result_of)) for x in value.nodes]
        return _graph_of, (steps,)


def _op_named(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


def _graph_of(steps: list[tuple[Any, ...]]) -> Graph:
    graph = Graph()
    nodes: list[Node] = []
    for op, target, *operands in steps:
        args, kwargs = map_aggregate(
            operands, lambda x: nodes[x.position] if isinstance(x, _Result) else x
        )
        nodes.append(graph.create_node(op, target, args, kwargs))
    return graph
