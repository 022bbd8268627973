"""Runs the benchmarks, checks every result, and prints each goal beside its figure.

A section of docs/results.md, and its goals in docs/performance.md, are written when a run has
measured some of its cases, and this build has measured them all.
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
import pages
import products
import selection
import tables
import torch
import user_kernels
import vision
from contest import Settings, Standing
from generation import llama, suite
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
    return {"rows": rows}


def starting_with(prefix: str, standings: dict[str, Standing]) -> dict[str, Standing]:
    return {name: each for name, each in standings.items() if name.startswith(prefix)}


def family_of(name: str) -> str:
    return name.partition("/")[0]


def machine(device: str) -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["a CPU"]
    processor = (
        f"{cpu[0]} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"
        if device == "cpu"
        else torch.cuda.get_device_name(device)
    )
    peers = f"PyTorch {torch.__version__} and llama-cpp-python {llama.api.__version__}"
    return f"{processor}, with {peers}"


def write_section(title: str, results: dict[str, Any], device: str) -> None:
    standings = {name: Standing(**each) for name, each in results.items() if "/" in name}

    def table_of(family: str) -> str:
        if family in results:
            return tables.table(["Case", "Figures", ""], results[family]["rows"])
        form = tables.gguf_table if family == "gguf" else tables.cases_table
        return form(starting_with(f"{family}/", standings))

    pages.write_section(title, machine(device), {x: table_of(x) for x in pages.SECTIONS[title]})
    pages.write_goals(tables.goals_table(standings))
    pages.draw_chart()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", default="", help="a regular expression for their names")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--budget", type=float, default=3, help="seconds to tune each kernel")
    arguments = parser.parse_args()
    keep_freed_memory()
    if arguments.device != "cpu":  # A default device slows every call down.
        torch.set_default_device(arguments.device)

    record = arguments.build / f"bench-{arguments.device}.json"
    results = json.loads(record.read_text()) if record.exists() else {}
    cases = dict([*fused.cases(), *models.cases(), *products.cases(), *format_layers.cases()])
    cases |= dict([*user_kernels.cases(), *selection.cases()])
    cases |= vision.cases() if arguments.device == "cpu" else {}
    beside_pytorch = [*(f"bench_{program}" for program in PROGRAMS), *cases]
    beside_llama_cpp = dict(suite.cases()) if arguments.device == "cpu" else {}
    cases |= beside_llama_cpp
    names = [*beside_llama_cpp, *beside_pytorch]
    chosen = [name for name in names if re.search(arguments.cases, name)]
    if not chosen:
        parser.error(f"no case's name matches '{arguments.cases}'")
    if arguments.device == "cpu" and set(chosen) & set(beside_pytorch):
        require_vectorised_inductor()
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            if name in cases:
                torch.manual_seed(0)
                torch.compiler.reset()
                standing = cases[name](Settings(Path(folder), arguments.budget))
                times = (f"{who} {tables.duration(each)}" for who, each in standing.seconds.items())
                print(f"{name:44}", ", ".join(times), *tables.figures(name, standing), flush=True)
                results[name] = dataclasses.asdict(standing)
            else:
                path = arguments.build / "bin" / name
                results[name] = run_program(path, arguments.device, arguments.budget)
            record.write_text(json.dumps(results))

    standings = {name: Standing(**results[name]) for name in cases if name in results}
    measured = {name: standings[name] for name in chosen if name in standings}
    if files := starting_with("gguf/", measured):
        print(tables.gguf_table(files), end="\n\n")
    print(tables.goals_table(measured))
    for title, families in pages.SECTIONS.items():
        own = [name for name in names if family_of(name) in families]
        if set(own) & set(chosen) and results.keys() >= set(own):
            write_section(title, {name: results[name] for name in own}, arguments.device)


if __name__ == "__main__":
    main()
