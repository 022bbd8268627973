"""From a module to one descriptor, by way of `torch.export`."""

import json
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node
from torch.utils._pytree import tree_map_only

from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.nodes import traced, with_views
from kernsmith.backend.whole_graph import describe
from kernsmith.exporting.names import Namespace, input_names, output_names
from kernsmith.exporting.sizes import assumptions_of, dims_of

aten = torch.ops.aten

_DEQUANTIZE = "quantized_decomposed.dequantize_per_channel.default"


class Traced(NamedTuple):
    descriptor: str
    weights: dict[str, Tensor]  # Its constants, and the first values of its state.
    state: list[str]  # The module's own tensors that a call updates. They are the last inputs.


def trace(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> Traced:
    args, kwargs = _independent((args, kwargs))
    with torch.no_grad():
        # Strict tracing would drop an assignment to a buffer.
        program = torch.export.export(
            module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False
        )
        assumptions = assumptions_of(program)
        _merge_tied_tensors(program)
        _drop_zero_offsets(program)
        program = program.run_decompositions(_decompositions())
    _merge_tied_tensors(program)

    graph, names = program.graph, Namespace()
    given, held = _placeholders(program)
    arguments = {
        names.claim(name): node
        for name, node in zip(input_names(module, program.call_spec.in_spec), given, strict=True)
        if isinstance(traced(node), Tensor | torch.SymInt)
    }
    results, updates = _results(program, {x.name: x for x in given} | held)
    _write_updates(graph, results, updates)

    targets = {names.claim(target): target for target, node in held.items() if node.users}
    own = {name: held[target] for name, target in targets.items()}
    weights = {name: _value_of(program, target) for name, target in targets.items()}
    state = {name: x for name, x in own.items() if any(map(_is_update_of(x), x.users))}
    outputs = {
        names.claim(name): node
        for name, node in zip(
            output_names(program.call_spec.out_spec), graph.output_node().args[0], strict=True
        )
        if node is not None
    }
    descriptor = describe(
        graph,
        arguments | state | own,
        outputs,
        constants=own.keys() - state.keys(),
        dims=dims_of(program, arguments, dynamic_shapes, names),
        non_negative=assumptions,
    )
    return Traced(json.dumps({"name": type(module).__name__, **descriptor}), weights, list(state))


def _independent(examples: Any) -> Any:
    """A trace takes for granted what its examples share, within a tensor or between two."""
    seen: set[int] = set()

    def apart(tensor: Tensor) -> Tensor:
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.clone().contiguous() if is_repeated else tensor.contiguous()

    return tree_map_only(Tensor, apart, examples)


def _decompositions() -> dict[Any, Callable[..., Any]]:
    """`torch.export` keeps the composite ops that `torch.compile` takes apart unasked."""
    composite = {op: _get_decomp_for_cia(op) for op in _collect_all_valid_cia_ops()}
    return composite | decompositions(fallback=False)


def _placeholders(program: ExportedProgram) -> tuple[list[Node], dict[str, Node]]:
    """Those of the arguments, and those of the module's own tensors, by their names in it."""
    given, held = [], {}
    nodes = program.graph.find_nodes(op="placeholder")
    for spec, node in zip(program.graph_signature.input_specs, nodes, strict=True):
        if spec.kind is InputKind.USER_INPUT:
            given.append(node)
        elif isinstance(traced(node), Tensor) and spec.target:
            held[spec.target] = node
    return given, held


def _results(
    program: ExportedProgram, inputs: dict[str, Node]
) -> tuple[list[Any], dict[Node, Node]]:
    """What the module returns, and the new values of the inputs that it changes."""
    results, updates = [], {}
    values: Any = program.graph.output_node().args[0]
    for spec, value in zip(program.graph_signature.output_specs, values, strict=True):
        if spec.kind is OutputKind.USER_OUTPUT:
            results.append(value)
        elif spec.kind is OutputKind.USER_INPUT_MUTATION:
            updates[next(x for x in inputs.values() if x.name == spec.target)] = value
        elif spec.target:
            updates[inputs[spec.target]] = value
    return results, updates


def _write_updates(graph: Graph, results: list[Any], updates: dict[Node, Node]) -> None:
    """As `copy_` nodes at the graph's end."""
    overwritten = {alias for target in updates for alias in with_views(target)}

    def add(op: Any, *operands: Node) -> Node:
        node = graph.call_function(op, operands)
        node.meta["val"] = traced(operands[0])
        return node

    def kept(value: Any) -> Any:
        return add(aten.clone.default, value) if value in overwritten else value

    with graph.inserting_before(graph.output_node()):
        graph.output_node().args = (tuple(map(kept, results)),)
        for target, value in [(target, kept(value)) for target, value in updates.items()]:
            add(aten.copy_.default, target, value)


def _is_update_of(target: Node) -> Callable[[Node], bool]:
    return lambda user: user.target is aten.copy_.default and user.args[0] is target


def _merge_tied_tensors(program: ExportedProgram) -> None:
    """Makes the graph use each by its first name. Every trace chooses among the names anew."""
    first: dict[Hashable, Node] = {}
    for name, node in _placeholders(program)[1].items():
        x = _value_of(program, name)
        if x.is_meta:
            raise ValueError(f"{name} is on the meta device, and so has no values to export")
        twin = first.setdefault((x.device, x.data_ptr(), x.dtype, x.shape, x.stride()), node)
        if twin is node:
            continue
        node.replace_all_uses_with(twin)
        # A buffer that is also reached as a plain attribute, as transformers' caches are.
        if name in program.constants:
            program.constants[name] = torch.empty_like(x)


def _drop_zero_offsets(program: ExportedProgram) -> None:
    """PT2E gives even symmetric weights zero points, and taking those off costs a kernel."""
    names = {node: name for name, node in _placeholders(program)[1].items()}
    for node, name in names.items():
        if all(str(x.target) == _DEQUANTIZE and x.args[2] is node for x in node.users):
            for user in list(node.users):
                if not _value_of(program, name).any():
                    user.update_arg(2, None)
    program.graph_module.recompile()


def _value_of(program: ExportedProgram, name: str) -> Any:
    return program.state_dict[name] if name in program.state_dict else program.constants[name]
