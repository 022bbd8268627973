"""An ATen graph as one descriptor, or an error that lists each op that we cannot generate."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from kernsmith.backend.attention import forget_unused_results
from kernsmith.backend.mutations import update_inputs_early
from kernsmith.backend.nodes import is_item, is_tensor, traced_tensors
from kernsmith.backend.roles import Fallback, Role, Roles, assign_roles
from kernsmith.backend.sizes import UntranslatableError
from kernsmith.backend.translations import translate
from kernsmith.backend.writer import Writer

aten = torch.ops.aten

# These read a tensor's data on the host, between kernels.
_READING = (aten._assert_async, aten._local_scalar_dense)


def cannot_generate(ops: Iterable[Fallback]) -> NotImplementedError:
    lines = (f"\n  {each.op}: {each.reason}" for each in dict.fromkeys(ops))
    return NotImplementedError("Kernsmith cannot generate these ops:" + "".join(lines))


class NamedDim(NamedTuple):
    size: torch.SymInt  # One symbol.
    least: int


def describe(
    graph: Graph,
    inputs: Mapping[str, Node],
    outputs: Mapping[str, Node],
    *,
    constants: Container[str],
    dims: Mapping[str, NamedDim],
    non_negative: Iterable[torch.SymInt],
) -> dict[str, Any]:
    """Takes a functional graph, which it changes. `copy_` nodes at its end may update its inputs.

    Each tensor among `inputs` becomes a contiguous input, in that order. `dims` has each symbol.
    A call is refused if one of `non_negative` is negative.
    """
    with graph.inserting_before(next(iter(graph.nodes))):
        for name, dim in dims.items():
            graph.placeholder(name).meta["val"] = dim.size
    roles = _assign_all(graph)
    writer = Writer(translate, roles.sources, prefix="%")
    for name, dim in dims.items():
        writer.dims.name(dim.size, name, min=dim.least)
    for name, node in inputs.items():
        if is_tensor(node):
            writer.declare(node, name, **({"constant": True} if name in constants else {}))
    for size in non_negative:
        try:
            writer.op("empty", size=[size])
        except UntranslatableError as reason:
            raise NotImplementedError(
                f"the trace's assumptions cannot be checked: {reason}"
            ) from None

    named = len(writer.inputs)
    for node in graph.nodes:
        if roles.of[node] in (Role.COMPUTED, Role.VIEW, Role.CONSTANT):
            writer.add(node)
    for name, node in outputs.items():
        if not is_tensor(node):
            raise NotImplementedError(f"output {name!r} is no tensor")
        writer.named_output(name, writer.add(node))
    if unnamed := writer.inputs[named:]:
        raise cannot_generate(Fallback(str(x.target), "no input gives its value") for x in unnamed)
    return writer.descriptor(outputs)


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
    """Arithmetic on sizes is none, and nor are checks of them."""
    if node.op != "call_function" or is_item(node):
        return False
    return bool(traced_tensors(node)) or getattr(node.target, "overloadpacket", None) in _READING
