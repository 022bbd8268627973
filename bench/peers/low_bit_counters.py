"""Prints the simulator's counters for low-bit layers as they are stored, with default configs.

Each result is checked against the reference. The exit status is 1 if a goal is missed.
"""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from suite import Descriptor, explain, kernsmith, suite

COLUMNS = 4096
WARP = 32
MOST_SECTORS = 1.05  # times the least
PLAIN = "linear_int4"


@dataclass
class Layer:
    name: str
    batch: int
    instructions: float  # of a lane for each weight, without moves
    code_sectors: float  # over the least, of the largest stored tensor
    sectors: float  # and of all that have something for each column
    bank_conflicts: float  # for each access to shared memory
    spill_bytes: int

    def missed_goals(self) -> list[str]:
        missed = {
            "instructions": self.instructions
            > (2.5 if self.name == PLAIN and self.batch <= 16 else 3.5),
            "sectors": self.sectors > MOST_SECTORS,
            "bank conflicts": self.bank_conflicts > 0,
            "spills": self.spill_bytes > 0,
        }
        return [goal for goal, is_missed in missed.items() if is_missed]


def layers(build: Path) -> dict[str, Descriptor]:
    subjects = suite(build, COLUMNS // 4, "^linear_.*/1$")
    found = {name.removesuffix("/1"): descriptor for name, descriptor in subjects.items()}
    in_bfloat16 = json.loads(json.dumps(found[PLAIN]).replace("float16", "bfloat16"))
    return {**found, f"{PLAIN}, bfloat16": in_bfloat16}


def count(build: Path, sm: int, name: str, descriptor: Descriptor, batch: int) -> Layer:
    shape = descriptor["inputs"][0]["shape"]
    shape[0] = batch
    kernsmith(build, "run", descriptor, sm, "--check")
    kernel = explain(build, descriptor, sm)
    counted = kernel["counters"]
    instructions = sum(counted["instructions"].values()) - counted["instructions"]["move"]
    stored = {each["name"] for each in descriptor["inputs"][1:] if math.prod(each["shape"]) > 256}
    reads = [each for each in counted["buffers"] if each["name"] in stored]
    codes = max(reads, key=lambda each: each["least_sectors"])
    return Layer(
        name,
        batch,
        WARP * instructions / (COLUMNS * shape[1]),
        codes["sectors"] / codes["least_sectors"],
        sum(each["sectors"] for each in reads) / sum(each["least_sectors"] for each in reads),
        counted["bank_conflicts"] / counted["instructions"]["shared"],
        kernel["spill_bytes"],
    )


def count_all(build: Path, sm: int, batches: list[int]) -> Iterator[Layer]:
    for name, descriptor in layers(build).items():
        for batch in batches:
            yield count(build, sm, name, descriptor, batch)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--sm", type=int, default=90)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4, 8, 16, 32])
    arguments = parser.parse_args()
    print(f"{'':22} batch  instructions  sectors: codes   all  conflicts  spills")
    missed = False
    for layer in count_all(arguments.build, arguments.sm, arguments.batches):
        print(
            f"{layer.name:22} {layer.batch:5}  {layer.instructions:12.2f}",
            f" {layer.code_sectors:14.2f}  {layer.sectors:4.2f}",
            f" {layer.bank_conflicts:9.2f}  {layer.spill_bytes:6}",
            *(f"MISSED {goal}" for goal in layer.missed_goals()),
            flush=True,
        )
        missed |= bool(layer.missed_goals())
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
