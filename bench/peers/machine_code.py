"""Prints what the main loops of our products cost in machine code, beside Triton's and Humming's.

Each turn's instructions are counted once, whether or not a branch skips them. Nothing is run.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import humming_kernels
from sass import Loop, disassemble, main_loop
from suite import Descriptor, explain, kernsmith, suite
from triton_jobs import compile_plan
from triton_products import product_plan

WARP = 32
MMA_PRODUCTS = 16 * 8 * 16
REGISTERS = 1 << 16  # of a multiprocessor
SHARED_BYTES = {80: 164 << 10, 89: 100 << 10, 90: 228 << 10}
RESERVED_BYTES = 1 << 10  # for each block
HAVE_PEERS = ("linear_int4", "gemm/float16", "prefill")


@dataclass
class Kernel:
    maker: str
    loop: Loop
    rows: int  # that meet each weight on the tensor cores, padding included
    threads: int
    shared_bytes: int

    def resident_warps(self, sm: int) -> int:
        registers = -(-self.loop.registers // 8) * 8 * self.threads
        blocks = min(
            REGISTERS // registers, SHARED_BYTES[sm] // (self.shared_bytes + RESERVED_BYTES)
        )
        return blocks * self.threads // WARP


def read(maker: str, cubin: bytes, rows: int, threads: int, shared_bytes: int) -> Kernel:
    return Kernel(maker, main_loop(disassemble(cubin)), rows, threads, shared_bytes)


def kernels_for(build: Path, sm: int, name: str, descriptor: Descriptor) -> Iterator[Kernel]:
    facts = explain(build, descriptor, sm)
    config, threads = facts["config"], facts["launches"][0]["threads"]
    cubin = kernsmith(build, "emit", descriptor, sm, "--format=cubin")
    yield read(facts["schedule"], cubin, max(config["rows"], 8), threads, facts["shared_bytes"])
    if not name.startswith(HAVE_PEERS):
        return

    job, shapes = name.partition("/")[0], [each["shape"] for each in descriptor["inputs"]]
    plan = product_plan(job, shapes, config)
    dtypes = [each["dtype"] for each in descriptor["inputs"]]
    triton = compile_plan(plan, [*dtypes, dtypes[0]], sm)
    rows = plan.constants["ROWS"]
    yield read("Triton", triton.asm["cubin"], rows, WARP * plan.warps, triton.metadata.shared)
    if job == "linear_int4":
        (rows, depth), (columns, _, _) = shapes[:2]
        yield read("Humming", *humming_kernels.compile_int4(sm, rows, columns, depth))


def describe(sm: int, name: str, kernel: Kernel) -> str:
    loop = kernel.loop
    if name.startswith("linear_"):
        cost = f"{WARP * len(loop.opcodes) * kernel.rows / loop.products:5.2f} a weight"
    else:
        cost = f"{len(loop.opcodes) * MMA_PRODUCTS / loop.products:5.2f} an mma  "
    loads = " ".join(f"{count}x{width}" for width, count in sorted(loop.load_bytes.items()))
    return (
        f"{name:20} {kernel.maker:12} {cost}  {loads:16} {loop.registers:9}"
        f"  {kernel.resident_warps(sm):5}  {loop.spills:6}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--sm", type=int, choices=SHARED_BYTES, default=80)
    parser.add_argument("--filter", default="^(linear_|gemm/(float16|int8|float8)|prefill)")
    arguments = parser.parse_args()
    print(f"{'':33} {'instructions':14}  {'loads x bytes':16} registers  warps  spills")
    for name, descriptor in suite(arguments.build, 4096, arguments.filter).items():
        for kernel in kernels_for(arguments.build, arguments.sm, name, descriptor):
            print(describe(arguments.sm, name, kernel), flush=True)


if __name__ == "__main__":
    main()
