"""Times a product and its surroundings both ways: in our kernel, and through PyTorch's library."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

import kernsmith
from kernsmith.backend.nodes import bytes_of, device_of, first_operand, is_view, traced
from kernsmith.backend.options import Options
from kernsmith.backend.partition import Partition, partition
from kernsmith.backend.regions import build_regions, link, tune_region
from kernsmith.backend.roles import assign_roles
from kernsmith.backend.samples import index_limits, sample
from kernsmith.backend.shared_heads import share_repeated_heads
from kernsmith.backend.sizes import Sources
from kernsmith.backend.surroundings import Surroundings

# A verdict is stored under this, so that another release or method races again.
RULES = f"{kernsmith.__version__}, random weights from memory"

_ROUNDS = 15
_MOST_LAYERS = 32
_SHORTEST_SAMPLE = 2e-3  # Seconds.
_OUR_SHARE = 0.8  # Of the tuning. What surrounds the library's call has less to gain.


def race(
    work: Surroundings, sources: Sources, options: Options, seconds: float, cache_bytes: int
) -> list[list[float]] | None:
    """Our seconds in each round, and the library's. None if there can be no fair race."""
    sides = []
    for ours, share in ((True, _OUR_SHARE), (False, 1 - _OUR_SHARE)):
        parts = _split(work, ours=ours)
        for region in parts.regions if seconds > 0 else ():
            if not tune_region(region, options, seconds * share / len(parts.regions)):
                return None
        # Frozen, so that the loser leaves no jobs. A made-up index must not cost the user the GPU.
        frozen = dataclasses.replace(options, tune="frozen")
        sides.append(link(parts, build_regions(parts, frozen, asserts=False), {}))

    device = device_of(work.product)
    with _disable_current_modes(), torch.no_grad(), torch.autocast(device.type, enabled=False):
        try:
            calls = _calls(work, sources, cache_bytes)
            filler = torch.ones(2 * cache_bytes // 4, dtype=torch.float32, device=device)
            timers = [_timer(side, calls, filler) for side in sides]
            rounds = [[timer() for timer in timers] for _ in range(_ROUNDS)]
        except (RuntimeError, IndexError):  # Such as a divisor of zero, or too little memory.
            return None
    return [list(times) for times in zip(*rounds, strict=True)]


def _split(work: Surroundings, *, ours: bool) -> Partition:
    graph, product = work.graph()
    roles = assign_roles(graph)
    if not ours:
        roles.hand_over(product, "")
    share_repeated_heads(graph, roles)
    return partition(graph, roles)


def _calls(work: Surroundings, sources: Sources, cache_bytes: int) -> list[list[Any]]:
    """The inputs of several layers, which share their activations and have weights of their own."""
    limits = index_limits(work.members, sources)
    first = {node: sample(traced(node), limits.get(node)) for node in work.inputs}
    stored = [node for node in work.inputs if _is_stored(node)]
    layers = min(_MOST_LAYERS, cache_bytes // max(sum(map(bytes_of, stored)), 1))
    others = ({x: sample(traced(x), limits.get(x)) for x in stored} for _ in range(layers - 1))
    return [list((first | own).values()) for own in ({}, *others)]


def _is_stored(node: Node) -> bool:
    """Whether it comes from outside the graph, and not from the op before."""
    while is_view(node):
        node = first_operand(node)
    return node.op != "call_function"


def _timer(side: GraphModule, calls: list[list[Any]], filler: torch.Tensor) -> Callable[[], float]:
    def seconds(count: int) -> float:
        filler.sum()  # A model's other layers push each one's weights out of the caches.
        _wait(filler.device)
        start = time.perf_counter()
        for inputs in calls[:count]:
            side.forward(list(inputs))
        _wait(filler.device)
        return (time.perf_counter() - start) / count

    seconds(1)  # A library sets itself up in its first call.
    count = min(len(calls), 1 + int(_SHORTEST_SAMPLE / seconds(1)))
    return lambda: seconds(count)


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
