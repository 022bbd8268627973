"""Times eager PyTorch and Inductor on the benchmark suite, for `bench_goals --peers`."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

SAMPLES = 31
BLOCKER_CYCLES = 2_000_000  # Longer than Python takes to queue a call.


def time_on_gpu(work: Callable[[], object]) -> float:
    """As Kernsmith times: a flushed cache, a blocker, and the work between two events."""
    import torch

    cuda: Any = torch.cuda  # Its events have no annotations.
    cache = cuda.get_device_properties(cuda.current_device()).L2_cache_size
    filler = torch.empty(cache, dtype=torch.uint8, device="cuda")
    spans = [[cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(SAMPLES)]
    for start, end in spans:
        filler.zero_()
        cuda._sleep(BLOCKER_CYCLES)
        start.record()
        work()
        end.record()
    cuda.synchronize()
    return float(statistics.median(1e-3 * start.elapsed_time(end) for start, end in spans))


def time_on_cpu(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(SAMPLES))


def time_job(name: str, descriptor: dict[str, Any], device: str, compiles: bool) -> dict[str, Any]:
    import torch
    from torch_jobs import check, job_for, make_inputs

    timer = time_on_cpu if device == "cpu" else time_on_gpu
    times: dict[str, Any] = {}
    if (job := job_for(name)) is None:
        return times
    try:
        inputs = make_inputs(descriptor, device)
        expected = job(*inputs)
        times["pytorch_seconds"] = timer(lambda: job(*inputs))
        if not compiles:
            raise TimeoutError("no time was left for Inductor")
        torch.compiler.reset()
        compiled = torch.compile(job, dynamic=False, fullgraph=True)
        check(compiled(*inputs), expected)
        times["inductor_seconds"] = timer(lambda: compiled(*inputs))
    except Exception as error:  # One job's failure must not cost the others their figures.
        times["peer_problem"] = f"{type(error).__name__}: {error}"[:400]
    return times


def time_suite(suite: dict[str, Any], device: str, deadline: float) -> dict[str, Any]:
    if device.startswith("sim"):
        return {"problem": "PyTorch cannot use the simulator"}
    if find_spec("torch") is None:
        return {"problem": f"{sys.executable} has no PyTorch"}
    import torch

    if device != "cpu":
        if not torch.cuda.is_available():
            return {"problem": f"PyTorch {torch.__version__} cannot use the GPU"}
        torch.cuda.set_device(torch.device(device).index or 0)
    kernels = {
        name: time_job(name, descriptor, device, time.monotonic() < deadline)
        for name, descriptor in suite.items()
    }
    report = {"version": str(torch.__version__), "kernels": kernels}
    for library in Path(torch.__file__).parents[1].glob("nvidia/*/lib/libcublas.so.*"):
        report["cublas"] = str(library)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="what `bench_goals --list` printed")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=3600, help="no compile starts after this")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    suite = json.loads(arguments.suite.read_text())
    print(json.dumps(time_suite(suite, arguments.device, deadline), indent=1))


if __name__ == "__main__":
    main()
