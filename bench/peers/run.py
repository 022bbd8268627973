"""Runs the benchmarks, checks every result, and prints each goal beside its figure.

Once every case has been measured on this device, it writes them into docs/performance.md.
"""

import argparse
import dataclasses
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import format_layers
import fused
import models
import page
import products
import torch
from contest import Settings, Standing
from timing import keep_freed_memory, require_vectorised_inductor

PROGRAMS = ("kernels", "latency", "store")
COUNTERS = re.compile(r"ratio|(median|copy|\d\w+)_[mu]s")


def run_program(path: Path, device: str, budget: float) -> dict[str, Any]:
    """One of Google Benchmark's, which fails on a wrong result."""
    with tempfile.NamedTemporaryFile("r") as report:
        flags = [f"--device={device}", f"--budget={budget}", f"--benchmark_out={report.name}"]
        subprocess.run([str(path), *flags], check=True)
        results = json.load(report)
    rows = [
        [
            each["name"].partition("/iterations")[0],
            ", ".join(f"{k} {v:.4g}" for k, v in each.items() if COUNTERS.fullmatch(k)),
            "".join(re.findall("goal: .*", each.get("label", ""))),
        ]
        for each in results["benchmarks"]
    ]
    return {"device": results["context"]["device"], "rows": rows}


def write_page(results: dict[str, Any], standings: dict[str, Standing]) -> None:
    blocks = {"goals": page.goals_table(standings)}
    for family in dict.fromkeys(name.partition("/")[0] for name in standings):
        chosen = {name: each for name, each in standings.items() if name.startswith(f"{family}/")}
        blocks[family] = page.cases_table(chosen)
    for program in PROGRAMS:
        blocks[program] = page.table(["Case", "Figures", ""], results[f"bench_{program}"]["rows"])
    machine = f"{results['bench_kernels']['device']}, {torch.get_num_threads()} threads"
    blocks["machine"] = f"Measured on {machine}, beside PyTorch {torch.__version__}."
    if torch.get_default_device().type != "cuda":
        blocks["machine"] += " **None of the figures here is from a GPU**, or from the simulator."
    page.fill_page(blocks)
    page.draw_chart(standings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", default="", help="a regular expression for their names")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--budget", type=float, default=3, help="seconds to tune each kernel")
    arguments = parser.parse_args()
    keep_freed_memory()
    if arguments.device == "cpu":
        require_vectorised_inductor()
    else:  # A default device slows every call down.
        torch.set_default_device(arguments.device)

    record = arguments.build / f"bench-{arguments.device}.json"
    results = json.loads(record.read_text()) if record.exists() else {}
    cases = dict([*fused.cases(), *models.cases(), *products.cases(), *format_layers.cases()])
    names = [*(f"bench_{program}" for program in PROGRAMS), *cases]
    chosen = [name for name in names if re.search(arguments.cases, name)]
    if not chosen:
        parser.error(f"no case's name matches '{arguments.cases}'")
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            if name in cases:
                torch.manual_seed(0)
                torch.compiler.reset()
                standing = cases[name](Settings(Path(folder), arguments.budget))
                times = (f"{who} {page.duration(each)}" for who, each in standing.seconds.items())
                print(f"{name:44}", ", ".join(times), *page.figures(name, standing), flush=True)
                results[name] = dataclasses.asdict(standing)
            else:
                path = arguments.build / "bin" / name
                results[name] = run_program(path, arguments.device, arguments.budget)
            record.write_text(json.dumps(results))

    standings = {name: Standing(**results[name]) for name in cases if name in results}
    print(page.goals_table({name: standings[name] for name in chosen if name in standings}))
    if results.keys() >= set(names):
        write_page(results, standings)


if __name__ == "__main__":
    main()
