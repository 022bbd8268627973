"""Compiles one ATen graph."""

import operator
import time
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule

from kernsmith._core import SharedWorker
from kernsmith.backend.attention import forget_unused_results
from kernsmith.backend.explanation import Explanation, Kernel, refusal
from kernsmith.backend.mutations import update_inputs_early
from kernsmith.backend.options import Options
from kernsmith.backend.partition import Partition, partition
from kernsmith.backend.products import hand_products_over, join_low_bit_layers
from kernsmith.backend.regions import build_regions, link, tune_regions
from kernsmith.backend.roles import Roles, assign_roles
from kernsmith.backend.selections import hand_slow_selections_over
from kernsmith.backend.shared_heads import share_repeated_heads

_SHARE_FOR_PRODUCTS = 0.6  # Of the budget.


@dataclass
class CompiledGraph:
    host: GraphModule  # Its `forward` takes the graph's inputs as a list, and empties it.
    parts: Partition
    constants: dict[str, Any]


def compile_aten_graph(
    module: GraphModule, options: Options, explanation: Explanation | None
) -> CompiledGraph:
    deadline = time.monotonic() + options.budget
    with SharedWorker():
        roles = divide_work(module.graph, options)
        parts = partition(module.graph, roles)
        built = build_regions(parts, options)
        if options.tune == "now":
            tune_regions(parts, built, options, deadline)
    if explanation is not None:
        explanation.fallbacks += roles.fallbacks()
        explanation.kernels += [Kernel(*k) for call in parts.calls for k in built[call].kernels()]

    names = (constant.target for constant in parts.host.find_nodes(op="get_attr"))
    constants = {name: operator.attrgetter(name)(module) for name in names}
    return CompiledGraph(link(parts, built, constants), parts, constants)


def divide_work(graph: Graph, options: Options) -> Roles:
    # Tracing checked these, and Dynamo's guards keep them true.
    checks = torch.ops.aten._assert_tensor_metadata.default
    for check in graph.find_nodes(op="call_function", target=checks):
        graph.erase_node(check)
    update_inputs_early(graph)
    forget_unused_results(graph)

    roles = assign_roles(graph)
    low_bit = join_low_bit_layers(graph, roles)
    if options.fallback:
        hand_products_over(roles, low_bit, options, _SHARE_FOR_PRODUCTS * options.budget)
        hand_slow_selections_over(roles)
    elif fallbacks := roles.fallbacks():
        raise refusal(fallbacks, [])
    share_repeated_heads(graph, roles)
    return roles
