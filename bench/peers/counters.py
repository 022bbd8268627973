"""Prints the simulator's counters for our default kernels beside Triton's for the same jobs.

Both sides' results are checked against PyTorch. The exit status is 1 if a goal is missed.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sim_driver import Simulator
from suite import Descriptor, explain, kernsmith, suite
from torch import Tensor
from torch_jobs import check, job_for, make_inputs
from triton_jobs import Plan, compile_plan, plan_for
from triton_products import product_plan

MOST_SECTORS = 1.05  # times the least
MOST_INSTRUCTIONS = 1.25  # times Triton's
SECTOR_BYTES = 32
# A product reads its other tensors once for each tile, so they count as broadcast.
STREAMED_BY_PRODUCTS = {"linear_int4": {"packed"}, "gemm": {"y"}, "prefill": {"query", "y"}}
# Triton's decoding would be two kernels. tests/products has its counters, and low_bit_counters.py
# those of formats.
WITHOUT_PEERS = ("decode", "linear_q4", "linear_awq", "linear_nf4", "gemm/int8", "gemm/float8")


@dataclass
class Figures:
    sectors: dict[str, int]  # by tensor
    instructions: int  # of warps, without moves, which ptxas mostly removes
    bank_conflicts: int


@dataclass
class Comparison:
    name: str
    ours: Figures
    triton: Figures
    least: dict[str, int]  # sectors, by tensor
    broadcast: set[str]
    spill_bytes: int

    def worst_streamed(self, figures: Figures) -> float:
        return max(figures.sectors[t] / self.least[t] for t in self.least.keys() - self.broadcast)

    def share(self, figures: Figures, tensors: set[str]) -> float:
        """Their sectors, over the least for the whole job."""
        return sum(figures.sectors.get(t, 0) for t in tensors) / sum(self.least.values())

    def missed_goals(self) -> list[str]:
        missed = {
            "sectors": self.worst_streamed(self.ours) > MOST_SECTORS,
            "instructions": self.ours.instructions > MOST_INSTRUCTIONS * self.triton.instructions,
            "bank conflicts": self.ours.bank_conflicts > 0,
            "spills": self.spill_bytes > 0,
        }
        return [goal for goal, is_missed in missed.items() if is_missed]


def without_moves(instructions: dict[str, int]) -> int:
    return sum(instructions.values()) - instructions["move"]


def run_ours(
    build: Path, sm: int, descriptor: Descriptor, inputs: list[Tensor], expected: tuple[Tensor, ...]
) -> Any:
    """Returns what `explain` says of the one kernel."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = [f"--output={name}={folder}/{name}.npy" for name in descriptor["outputs"]]
        for declared, tensor in zip(descriptor["inputs"], inputs, strict=True):
            path = folder / f"{declared['name']}.npy"
            np.save(path, (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())
            files.append(f"--input={declared['name']}={path}")
        kernsmith(build, "run", descriptor, sm, *files)
        results = [torch.from_numpy(np.load(folder / f"{n}.npy")) for n in descriptor["outputs"]]
    check(tuple(r.to(e.dtype) for r, e in zip(results, expected, strict=True)), expected)
    kernel = explain(build, descriptor, sm)
    if "counters" not in kernel:
        sys.exit(f"{descriptor['name']} is too much work to count. Lower --rows, or use --filter.")
    return kernel


def run_triton(build: Path, sm: int, plan: Plan, tensors: dict[str, Tensor]) -> Figures:
    kernel = compile_plan(plan, [str(t.dtype).removeprefix("torch.") for t in tensors.values()], sm)
    arrays = [tensor.view(torch.uint8).numpy() for tensor in tensors.values()]
    no_scratch = (np.uint64(0), np.uint64(0))
    launch = (kernel.asm["ptx"], kernel.metadata.name, plan.grid, 32 * plan.warps)
    counted = Simulator(build, sm).run(*launch, *arrays, *no_scratch, shared=kernel.metadata.shared)
    sectors = {tensor: counted.sectors[k] for k, tensor in enumerate(tensors)}
    return Figures(sectors, without_moves(counted.instructions), counted.bank_conflicts)


def compare(build: Path, sm: int, rows: int, name: str, descriptor: Descriptor) -> Comparison:
    inputs = make_inputs(descriptor)
    eager = job_for(name)
    assert eager is not None
    expected = eager(*inputs)
    outputs = tuple(torch.zeros_like(tensor) for tensor in expected)
    names = [declared["name"] for declared in descriptor["inputs"]] + descriptor["outputs"]
    tensors = dict(zip(names, [*inputs, *outputs], strict=True))
    kernel = run_ours(build, sm, descriptor, inputs, expected)
    counted = kernel["counters"]

    job = name.partition("/")[0]
    if job in STREAMED_BY_PRODUCTS:
        plan = product_plan(job, [tuple(x.shape) for x in inputs], kernel["config"])
        broadcast = tensors.keys() - STREAMED_BY_PRODUCTS[job]
    else:
        plan = plan_for(name, rows)
        broadcast = {buffer["name"] for buffer in counted["buffers"] if buffer["broadcast"]}
    triton = run_triton(build, sm, plan, tensors)
    check(outputs, expected)

    ours = Figures({}, without_moves(counted["instructions"]), counted["bank_conflicts"])
    for buffer in counted["buffers"]:
        ours.sectors[buffer["name"]] = ours.sectors.get(buffer["name"], 0) + buffer["sectors"]
    least = {key: -(-tensor.nbytes // SECTOR_BYTES) for key, tensor in tensors.items()}
    return Comparison(name, ours, triton, least, broadcast, kernel["spill_bytes"])


def compare_all(build: Path, sm: int, rows: int, pattern: str = "") -> Iterator[Comparison]:
    for name, descriptor in suite(build, rows, pattern).items():
        if not name.startswith(WITHOUT_PEERS):
            yield compare(build, sm, rows, name, descriptor)


def describe(c: Comparison) -> str:
    sides = (c.ours, c.triton)
    cells = [
        f"{c.name:26}",
        " / ".join(f"{c.worst_streamed(side):5.2f}" for side in sides),
        " / ".join(f"{c.share(side, c.broadcast):4.2f}" for side in sides),
        f"{c.share(c.ours, {'(scratch)'}):7.3f}",
        " / ".join(f"{side.instructions:8}" for side in sides),
        f"{c.ours.instructions / c.triton.instructions:5.2f}",
        " / ".join(f"{side.bank_conflicts:6}" for side in sides),
        f"{c.spill_bytes:6}",
        ", ".join(f"MISSED {goal}" for goal in c.missed_goals()),
    ]
    return "  ".join(cells).rstrip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--sm", type=int, default=80)
    parser.add_argument("--rows", type=int, default=1024, help="of 4,096 values; a multiple of 256")
    parser.add_argument("--filter", default="", help="a regular expression for the jobs' names")
    arguments = parser.parse_args()
    if arguments.rows <= 0 or arguments.rows % 256 != 0:
        parser.error("--rows must be a positive multiple of 256")
    print(
        f"{'ours / Triton':26}  {'streamed':>13}  {'broadcast':>11}  scratch"
        f"  {'warp instructions':>19}  ratio  {'bank conflicts':>15}  spills"
    )
    missed = False
    for comparison in compare_all(arguments.build, arguments.sm, arguments.rows, arguments.filter):
        print(describe(comparison), flush=True)
        missed |= bool(comparison.missed_goals())
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
