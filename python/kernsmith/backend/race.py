"""Times a product and its surroundings both ways: in our kernel, and through PyTorch's library."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from kernsmith.backend.nodes import device_of, hint, traced
from kernsmith.backend.options import Options
from kernsmith.backend.partition import Partition, partition
from kernsmith.backend.regions import build_regions, link, tune_region
from kernsmith.backend.roles import assign_roles
from kernsmith.backend.surroundings import Surroundings

_ROUNDS = 15
_SHORTEST_SAMPLE = 2e-3  # Seconds.
_OUR_SHARE = 0.8  # Of the tuning. What surrounds the library's call has less to gain.


def race(work: Surroundings, options: Options, seconds: float) -> list[list[float]] | None:
    """Our seconds in each round, and the library's. None if made-up inputs will not do."""
    sides = []
    for ours, share in ((True, _OUR_SHARE), (False, 1 - _OUR_SHARE)):
        parts = _split(work, ours=ours)
        for region in parts.regions if seconds > 0 else ():
            tune_region(region, options, seconds * share / len(parts.regions))
        # Frozen, so that the loser leaves no jobs.
        frozen = dataclasses.replace(options, tune="frozen")
        sides.append(link(parts, build_regions(parts, frozen), {}))

    device = device_of(work.product)
    with _disable_current_modes(), torch.no_grad(), torch.autocast(device.type, enabled=False):
        try:
            inputs = [_made_up(traced(node)) for node in work.inputs]
            timers = [_timer(side, inputs, device) for side in sides]
        except (RuntimeError, IndexError):  # Such as a divisor of zero, or too little memory.
            return None
        rounds = [[timer() for timer in timers] for _ in range(_ROUNDS)]
    return [list(times) for times in zip(*rounds, strict=True)]


def _split(work: Surroundings, *, ours: bool) -> Partition:
    graph, product = work.graph()
    roles = assign_roles(graph)
    if not ours:
        roles.hand_over(product, "")
    return partition(graph, roles)


def _made_up(value: Any) -> Any:
    """A real value for a traced one. The user's tensors and random numbers are left alone."""
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, bool | int | float) else value.node.hint
    shape, strides = ([hint(x) or 0 for x in sizes] for sizes in (value.shape, value.stride()))
    count = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
    if value.is_floating_point():
        generator = torch.Generator(value.device)
        memory = torch.rand(count, generator=generator, device=value.device).to(value.dtype)
    else:  # It may be an index.
        is_mask = value.dtype == torch.bool
        memory = torch.full((count,), is_mask, dtype=value.dtype, device=value.device)
    return memory.as_strided(shape, strides)


def _timer(side: GraphModule, inputs: list[Any], device: torch.device) -> Callable[[], float]:
    def seconds(calls: int) -> float:
        side.forward(list(inputs))  # Each side meets the caches as it left them.
        _wait(device)
        start = time.perf_counter()
        for _ in range(calls):
            side.forward(list(inputs))
        _wait(device)
        return (time.perf_counter() - start) / calls

    calls = 1 + int(_SHORTEST_SAMPLE / seconds(1))
    return lambda: seconds(calls)


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
