"""Calls a graph without AOTAutograd's wrapper, which costs more than a small kernel does."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta
from torch.fx import Graph, GraphModule

from kernsmith.backend.overlap import Function

_PLAIN = (torch.Tensor, torch.nn.Parameter, torch.SymInt, int)


def direct_call(
    host: GraphModule, traced: ViewAndMutationMeta, inputs: Sequence[Any]
) -> Function | None:
    """For an inference graph. None if the wrapper has work to do."""
    nodes = host.graph.nodes
    # PyTorch's ops need autocast and gradients switched off, and ours heed neither.
    if any(node.op == "call_function" and node.target is not operator.getitem for node in nodes):
        return None
    if work_of_wrapper(host.graph, traced, inputs):
        return None
    if any(x.mutates_data for x in traced.input_info):
        return None
    if any(x.dynamic_dims for x in traced.output_info):
        return None
    forward = host.forward
    return _only_region(host) or (lambda *arguments: forward(list(arguments)))


def work_of_wrapper(graph: Graph, traced: ViewAndMutationMeta, inputs: Sequence[Any]) -> str | None:
    """What an inference graph leaves to the wrapper, beyond switching modes and marking tensors."""
    if any(type(value) not in _PLAIN for value in inputs):
        return "takes a subclass of Tensor"
    if len(graph.find_nodes(op="placeholder")) != len(inputs):
        return "has effects, or updates inputs that share memory"
    if traced.grad_enabled_mutation is not None:
        return "switches gradients on or off"
    if traced.num_mutated_inp_runtime_indices:
        return "changes an input's shape, strides or history"
    if any(x.output_type is not OutputType.non_alias for x in traced.output_info):
        return "returns a view of an input or of another result"
    return None


def _only_region(host: GraphModule) -> Function | None:
    """The region that takes the graph's very inputs and gives its very outputs, if there is one."""
    calls = host.graph.find_nodes(op="call_module")
    if len(calls) != 1:
        return None
    (call,) = calls
    takes_inputs = list(call.args) == host.graph.find_nodes(op="placeholder")
    outputs: Any = host.graph.output_node().args[0]
    gives_outputs = list(outputs) == list(call.users)
    return getattr(host, call.target) if takes_inputs and gives_outputs else None
