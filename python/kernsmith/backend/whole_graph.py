"""An ATen graph as one descriptor, or an error that lists each op that we cannot generate."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

from kernsmith.backend.attention import forget_unused_results
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.mutations import update_inputs_early
from kernsmith.backend.nodes import is_item, is_tensor, traced, traced_tensors
from kernsmith.backend.roles import Fallback, Role, Roles, assign_roles
from kernsmith.backend.translations import translate
from kernsmith.backend.writer import Writer

aten = torch.ops.aten

# These read a tensor's data on the host, between kernels.
_READING = (aten._assert_async, aten._local_scalar_dense)


def decomposition_table() -> dict[OpOverload, Callable[..., Any]]:
    """What to trace a graph with."""
    return decompositions(fallback=False)


def cannot_generate(ops: Iterable[Fallback]) -> NotImplementedError:
    lines = (f"\n  {each.op}: {each.reason}" for each in dict.fromkeys(ops))
    return NotImplementedError("Kernsmith cannot generate these ops:" + "".join(lines))


def describe(
    graph: Graph,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    constants: Container[str] = (),
    dims: Mapping[str, torch.SymInt] | None = None,
) -> dict[str, Any]:
    """Takes a functional graph, which it changes. `copy_` nodes at its end may update its inputs.

    `inputs` names its placeholders, and `outputs` its results, which are tensors. Each tensor among
    the first becomes a contiguous input, and each symbolic integer a dim. `dims` names others.
    """
    roles = _assign_all(graph)
    writer = Writer(translate, roles.sources)
    placeholders = dict(zip(inputs, graph.find_nodes(op="placeholder"), strict=True))
    for name, size in ({k: traced(x) for k, x in placeholders.items()} | dict(dims or {})).items():
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
            writer.dims.name(size, name)
    for name, node in placeholders.items():
        if is_tensor(node):
            writer.declare(node, name, **({"constant": True} if name in constants else {}))

    named = len(writer.inputs)
    for node in graph.nodes:
        if roles.of[node] in (Role.COMPUTED, Role.VIEW, Role.CONSTANT):
            writer.add(node)
    results: Any = graph.output_node().args[0]
    for name, node in zip(outputs, results, strict=True):
        if not is_tensor(node):
            raise NotImplementedError(f"output {name!r} is no tensor")
        writer.ops.append({"out": name, "op": "alias", "in": [writer.add(node)]})
    if unnamed := writer.inputs[named:]:
        raise cannot_generate(Fallback(str(x.target), "no input gives its value") for x in unnamed)
    parts = {"inputs": writer.declared, "ops": writer.ops, "outputs": list(outputs)}
    return {"version": 1, "dims": writer.dims.bounds, **parts}


def _assign_all(graph: Graph) -> Roles:
    for check in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(check)
    update_inputs_early(graph)
    forget_unused_results(graph)
    roles = assign_roles(graph)
    left = [node for node in graph.nodes if roles.of[node] is Role.PYTORCH and _is_work(node)]
    if left:
        reasons = (roles.reasons.get(node, "only PyTorch can run it") for node in left)
        raise cannot_generate(map(Fallback, (str(node.target) for node in left), reasons))
    return roles


def _is_work(node: Node) -> bool:
    """Arithmetic on sizes is none, and nor are checks of them, which a descriptor makes itself."""
    if node.op != "call_function" or is_item(node):
        return False
    return bool(traced_tensors(node)) or getattr(node.target, "overloadpacket", None) in _READING
