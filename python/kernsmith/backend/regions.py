"""Compiles and tunes a partition's regions, and links them to its host graph."""

import time
import warnings
from collections import Counter
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.graph import _BoxedCodeGen

import kernsmith
from kernsmith import _core
from kernsmith.backend import native
from kernsmith.backend.memory import Memory
from kernsmith.backend.options import Options
from kernsmith.backend.partition import Partition, Region

_SHORTEST_SEARCH = 0.1  # Seconds.

Built = dict[Region, native.Region]


def device_name(device: torch.device, options: Options) -> str:
    return "sim" if options.simulate and device.type == "cpu" else str(device)


def build_regions(parts: Partition, options: Options, *, asserts: bool = True) -> Built:
    sources = [(region.descriptor, device_name(region.device, options)) for region in parts.regions]
    kernels = {callee.name: callee.kernels for region in parts.regions for callee in region.callees}
    is_frozen = options.tune == "frozen"
    programs = native.compile_together(sources, options.db, is_frozen, list(kernels.items()))
    return {
        region: native.Region(program, Memory(region.device, asserts=asserts), region.output_dtypes)
        for region, program in zip(parts.regions, programs, strict=True)
    }


def link(parts: Partition, built: Built, constants: dict[str, Any]) -> GraphModule:
    """The result's `forward` takes the graph's inputs as a list, and empties it."""
    parts.host.set_codegen(_BoxedCodeGen())
    regions = {name: built[region] for region, name in parts.regions.items()}
    return GraphModule(regions | constants, parts.host)


def tune_region(region: Region, options: Options, seconds: float) -> bool:
    """False if nothing could be tuned, as when the model leaves the worker no memory."""
    device, db = device_name(region.device, options), options.db or None
    budget = max(seconds / (1 + len(region.callees)), _SHORTEST_SEARCH)
    try:
        for callee in region.callees:
            dims = dict(callee.dims)
            _core.tune(callee.descriptor, device, options.db, dims, budget, callee.kernels)
        kernels = kernsmith.tune(region.descriptor, device=device, db=db, budget=budget)
        problems = [kernel.error for kernel in kernels]
    except RuntimeError as error:
        problems = [str(error)]
    if not problems or not all(problems):
        return True
    message = f"Kernsmith cannot tune now, and leaves that to the daemon: {problems[0]}"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return False


def tune_regions(parts: Partition, built: Built, options: Options, deadline: float) -> None:
    """Shares the time by how many untuned kernels each region launches. The rest leave jobs."""
    calls = Counter(parts.calls)

    def untuned(region: Region) -> int:
        built[region].refresh()
        return calls[region] * sum(not tuned for _, _, _, tuned, *_ in built[region].kernels())

    counts = {region: untuned(region) for region in built}
    left = sorted(built, key=counts.__getitem__, reverse=True)
    while left := [region for region in left if counts[region]]:
        share = counts[left[0]] / sum(counts[region] for region in left)
        region = left.pop(0)
        tune_region(region, options, share * (deadline - time.monotonic()))
        built[region].refresh()
        # Regions may share kernels, so each turn looks again at what is left.
        counts = {region: untuned(region) for region in left}
