"""Replays the search on spaces that were measured in full, and prints how near the optimum it gets.

Each figure is the best time found over the optimum: the median over seeds, and in the last row the
geometric mean over spaces.
"""

import argparse
import csv
import math
import statistics
import subprocess
from pathlib import Path

EVALUATIONS = (25, 50, 100, 200)


def optimum_of(space: Path) -> float:
    with space.open(newline="") as file:
        return min(float(row["time_ms"]) for row in csv.DictReader(file) if row["time_ms"])


def replay(program: Path, space: Path, seed: int) -> list[float]:
    """The best time after each count of evaluations."""
    command = [str(program), str(space), str(EVALUATIONS[-1]), str(seed)]
    *lines, _ = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()
    gains = [(int(words[0]), float(words[1])) for words in map(str.split, lines)]
    return [min((ms for at, ms in gains if at <= n), default=math.inf) for n in EVALUATIONS]


def print_row(name: str, figures: list[float]) -> None:
    print(f"{name:24}", *(f"{figure:7.3f}" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", nargs="+", type=Path, help="CSV files, as bench_search takes")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--program", type=Path, default=Path("build/bin/bench_search"))
    arguments = parser.parse_args()

    print(f"{'Evaluations':24}", *(f"{count:7}" for count in EVALUATIONS))
    rows = []
    for space in arguments.spaces:
        runs = [replay(arguments.program, space, seed) for seed in range(arguments.seeds)]
        optimum = optimum_of(space)
        rows.append([statistics.median(times) / optimum for times in zip(*runs, strict=True)])
        print_row(space.stem, rows[-1])
    print_row("all", [statistics.geometric_mean(column) for column in zip(*rows, strict=True)])


if __name__ == "__main__":
    main()
