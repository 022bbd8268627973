"""How soon `torch.compile` gives its first result, and what a small call costs, beside Inductor.

Every first result is timed in a new process, from after PyTorch's import and the model's creation.
A cold run has empty caches, and the warm run after it has what the cold one left.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch
from contest import with_own_code
from timing import require_vectorised_inductor

Work = tuple[Callable[..., Any], tuple[torch.Tensor, ...]]
BACKENDS = ("kernsmith", "inductor", "aot_eager")


def bias_gelu(x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.gelu(x + bias)


def fused_op() -> Work:
    return bias_gelu, (torch.randn(64, 1024), torch.randn(1024))


def gpt2() -> Work:
    import transformers

    factory: Any = transformers
    model = factory.GPT2LMHeadModel(factory.GPT2Config(use_cache=False)).eval()
    return lambda tokens: model(tokens).logits, (torch.randint(50257, (1, 64)),)


WORKS = {"fused op": fused_op, "GPT-2": gpt2}


@torch.no_grad()
def time_first_result(work: str, backend: str) -> float:
    function, arguments = WORKS[work]()
    expected = function(*arguments)
    start = time.perf_counter()
    got = torch.compile(function, backend=backend, fullgraph=True)(*arguments)
    seconds = time.perf_counter() - start
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)
    if backend == "inductor":
        require_vectorised_inductor()
    return seconds


@torch.no_grad()
def time_small_calls() -> dict[str, float]:
    arguments = torch.randn(16), torch.randn(16)
    calls = {}
    for backend in ("kernsmith", "inductor", "eager"):
        function = with_own_code(bias_gelu)
        calls[backend] = compiled = torch.compile(function, backend=backend, fullgraph=True)
        torch.testing.assert_close(compiled(*arguments), bias_gelu(*arguments))
    require_vectorised_inductor()
    samples: dict[str, list[float]] = {backend: [] for backend in calls}
    for _ in range(41):
        for backend, call in calls.items():
            names = {"call": call, "arguments": arguments}
            samples[backend].append(timeit.timeit("call(*arguments)", number=500, globals=names))
    return {backend: statistics.median(seconds) / 500 for backend, seconds in samples.items()}


def in_new_process(caches: str, *arguments: str) -> Any:
    # Inductor keeps its precompiled headers in the temporary folder, whatever its cache's is.
    places = {"KERNSMITH_DB": f"{caches}/kernels.db", "TORCHINDUCTOR_CACHE_DIR": caches}
    environment = os.environ | places | {"TMPDIR": caches}
    command = [sys.executable, __file__, "--measure", *arguments]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def report(name: str, ratio: float, most: float) -> None:
    print(
        f"  {name}: {ratio:.2f} (goal: at most {most:.2f}, {'met' if ratio <= most else 'missed'})"
    )


def compare_first_results(work: str, caches: str, warm_runs: int) -> None:
    homes = {backend: tempfile.mkdtemp(dir=caches) for backend in BACKENDS}
    cold = {backend: in_new_process(homes[backend], work, backend) for backend in BACKENDS[:2]}
    runs = [{b: in_new_process(homes[b], work, b) for b in BACKENDS} for _ in range(warm_runs)]
    warm = {backend: statistics.median(run[backend] for run in runs) for backend in BACKENDS}
    for state, times in (("cold", cold), ("warm", warm)):
        print(f"{work}, {state}:", ", ".join(f"{name} {s:.2f} s" for name, s in times.items()))
    report("cold, to Inductor", cold["kernsmith"] / cold["inductor"], 1 / 3)
    report("warm, to Inductor", warm["kernsmith"] / warm["inductor"], 1)
    report("warm, to aot_eager", warm["kernsmith"] / warm["aot_eager"], 1.25)
    if work == "fused op":
        calls = in_new_process(homes["inductor"], "calls")
        print("16 elements:", ", ".join(f"{name} {s * 1e6:.1f} µs" for name, s in calls.items()))
        report("call, to Inductor", calls["kernsmith"] / calls["inductor"], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", action="append", choices=WORKS, help="by default all")
    parser.add_argument("--warm-runs", type=int, default=3)
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    settings = parser.parse_args()
    if settings.measure == ["calls"]:
        print(json.dumps(time_small_calls()))
    elif settings.measure:
        print(time_first_result(*settings.measure))
    else:
        with tempfile.TemporaryDirectory() as caches:
            for work in settings.work or WORKS:
                compare_first_results(work, caches, settings.warm_runs)


if __name__ == "__main__":
    main()
