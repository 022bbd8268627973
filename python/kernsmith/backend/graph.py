"""Compiles one ATen graph."""

import operator
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.graph import _BoxedCodeGen

import kernsmith
from kernsmith.backend import native
from kernsmith.backend.explanation import Explanation, Kernel
from kernsmith.backend.memory import Memory
from kernsmith.backend.mutations import update_inputs_early
from kernsmith.backend.options import Options
from kernsmith.backend.partition import Region, partition
from kernsmith.backend.roles import Fallback, assign_roles

_SHORTEST_SEARCH = 0.1  # Seconds.


def compile_aten_graph(
    module: GraphModule, options: Options, explanation: Explanation | None
) -> GraphModule:
    """The result's `forward` takes the graph's inputs as a list, and empties it."""
    graph = module.graph
    # Tracing checked these, and Dynamo's guards keep them true.
    checks = torch.ops.aten._assert_tensor_metadata.default
    for check in graph.find_nodes(op="call_function", target=checks):
        graph.erase_node(check)
    update_inputs_early(graph)

    roles = assign_roles(graph, prefer_libraries=options.fallback)
    if roles.fallbacks and not options.fallback:
        raise NotImplementedError(_refusal(roles.fallbacks))
    parts = partition(graph, roles)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        programs = pool.map(lambda region: _build(region, options), parts.regions)
        built = dict(zip(parts.regions, programs, strict=True))
    if options.tune == "now":
        _tune(built, Counter(parts.calls), options)
    if explanation is not None:
        explanation.fallbacks += roles.fallbacks
        explanation.kernels += [Kernel(*k) for call in parts.calls for k in built[call].kernels()]

    attributes: dict[str, Any] = {name: built[region] for region, name in parts.regions.items()}
    for constant in parts.host.find_nodes(op="get_attr"):
        attributes[constant.target] = operator.attrgetter(constant.target)(module)
    parts.host.set_codegen(_BoxedCodeGen())
    return GraphModule(attributes, parts.host)


def _refusal(fallbacks: list[Fallback]) -> str:
    lines = [f"\n  {fallback.op}: {fallback.reason}" for fallback in dict.fromkeys(fallbacks)]
    return "fallback=False, but these ops would run in PyTorch:" + "".join(lines)


def _device_name(region: Region, options: Options) -> str:
    return "sim" if options.simulate and region.device.type == "cpu" else str(region.device)


def _build(region: Region, options: Options) -> native.Region:
    device, frozen = _device_name(region, options), options.tune == "frozen"
    memory = Memory(region.device)
    return native.Region(
        region.descriptor, device, options.db, frozen, memory, region.output_dtypes
    )


def _tune(built: dict[Region, native.Region], calls: Counter[Region], options: Options) -> None:
    """Shares the budget by how many untuned kernels each region launches."""

    def untuned(region: Region) -> int:
        built[region].refresh()
        return calls[region] * sum(not tuned for *_, tuned in built[region].kernels())

    deadline = time.monotonic() + options.budget
    counts = {region: untuned(region) for region in built}
    left = sorted(built, key=counts.__getitem__, reverse=True)
    while left := [region for region in left if counts[region]]:
        share = counts[left[0]] / sum(counts[region] for region in left)
        seconds = max(share * (deadline - time.monotonic()), _SHORTEST_SEARCH)
        region = left.pop(0)
        device = _device_name(region, options)
        kernsmith.tune(region.descriptor, device=device, db=options.db or None, budget=seconds)
        built[region].refresh()
        # Regions may share kernels, so each turn looks again at what is left.
        counts = {region: untuned(region) for region in left}
