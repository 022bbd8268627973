"""Calls a graph without AOTAutograd's wrapper, which costs more than a small kernel does."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta
from torch.fx import GraphModule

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
    if len(host.graph.find_nodes(op="placeholder")) != len(inputs):
        return None
    if (
        any(type(value) not in _PLAIN for value in inputs)
        or traced.grad_enabled_mutation is not None
    ):
        return None
    if any(x.mutates_data or x.mutates_metadata for x in traced.input_info):
        return None
    if any(x.output_type is not OutputType.non_alias or x.dynamic_dims for x in traced.output_info):
        return None
    forward = host.forward
    return _only_region(host) or (lambda *arguments: forward(list(arguments)))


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
