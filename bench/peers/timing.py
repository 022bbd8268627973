"""Measures contenders fairly: in turns, on one warmed allocator."""

import ctypes
import random
import statistics
import sys
import time
from collections.abc import Callable, Mapping

import resident
import torch

Work = Callable[[], object]

ROUNDS = 15
SHORTEST_SAMPLE = 5e-3  # Seconds.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From <malloc.h>.


def keep_freed_memory() -> None:
    """Otherwise page faults in each fresh output take longer than the kernel that fills it."""
    libc = ctypes.CDLL(None)
    if not (libc.mallopt(M_MMAP_MAX, 0) and libc.mallopt(M_TRIM_THRESHOLD, -1)):
        sys.exit("this C library's allocator cannot be kept warm")


def require_vectorised_inductor() -> None:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("Inductor has fallen back to scalar code, so it is no fair peer")


def _is_on_gpu() -> bool:
    return torch.get_default_device().type == "cuda"


def _seconds(work: Work, calls: int) -> float:
    """For one of several calls in a row, after a first that has warmed the caches."""
    wait: Work = torch.cuda.synchronize if _is_on_gpu() else lambda: None
    work()
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    wait()
    return (time.perf_counter() - start) / calls


def take_turns(works: Mapping[str, Work]) -> dict[str, float]:
    """The median seconds of each. One that takes very long runs in fewer of the rounds."""
    first = {name: _seconds(work, 1) for name, work in works.items()}
    patience = max(0.1, 10 * min(first.values()))
    samples: dict[str, list[float]] = {name: [] for name in works}
    # In a fixed order, one would always follow the peer that leaves the caches and threads coldest.
    chance = random.Random(0)
    for turn in range(ROUNDS):
        for name, work in chance.sample(list(works.items()), len(works)):
            if first[name] < patience or turn % 5 == 0:
                samples[name].append(_seconds(work, 1 + int(SHORTEST_SAMPLE / first[name])))
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def memory_growth(work: Work) -> int:
    """The most bytes that a call holds, beyond what the process held before it."""
    if _is_on_gpu():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    ctypes.CDLL(None).malloc_trim(0)
    before = resident.reset_peak()
    work()
    return resident.peak() - before
