"""Runs the benchmarks, checks every result, and prints each goal beside its figure.

docs/performance.md has a part for the cases beside llama.cpp, whose names start with "gguf", and a
part for the rest. Each is written once all its cases have been measured on this device.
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
import own_kernels
import page
import products
import torch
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
    return {"device": results["context"]["device"], "rows": rows}


def starting_with(prefix: str, standings: dict[str, Standing]) -> dict[str, Standing]:
    return {name: each for name, each in standings.items() if name.startswith(prefix)}


def write_llama_cpp_part(standings: dict[str, Standing]) -> None:
    (processor, *_) = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [
        "a CPU"
    ]
    page.fill_page(
        {
            "gguf_machine": f"Measured on {processor}, {torch.get_num_threads()} threads, "
            f"beside llama-cpp-python {llama.api.__version__}.",
            "gguf_goals": page.goals_table(standings),
            "gguf": page.gguf_table(starting_with("gguf/", standings)),
            "gguf_growth": page.cases_table(starting_with("gguf_growth/", standings)),
        }
    )


def write_pytorch_part(results: dict[str, Any], standings: dict[str, Standing]) -> None:
    blocks = {"goals": page.goals_table(standings)}
    for family in dict.fromkeys(name.partition("/")[0] for name in standings):
        blocks[family] = page.cases_table(starting_with(f"{family}/", standings))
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
    if arguments.device != "cpu":  # A default device slows every call down.
        torch.set_default_device(arguments.device)

    record = arguments.build / f"bench-{arguments.device}.json"
    results = json.loads(record.read_text()) if record.exists() else {}
    cases = dict([*fused.cases(), *models.cases(), *products.cases(), *format_layers.cases()])
    cases |= own_kernels.cases()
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
                times = (f"{who} {page.duration(each)}" for who, each in standing.seconds.items())
                print(f"{name:44}", ", ".join(times), *page.figures(name, standing), flush=True)
                results[name] = dataclasses.asdict(standing)
            else:
                path = arguments.build / "bin" / name
                results[name] = run_program(path, arguments.device, arguments.budget)
            record.write_text(json.dumps(results))

    standings = {name: Standing(**results[name]) for name in cases if name in results}
    measured = {name: standings[name] for name in chosen if name in standings}
    if files := starting_with("gguf/", measured):
        print(page.gguf_table(files), end="\n\n")
    print(page.goals_table(measured))
    if beside_llama_cpp and results.keys() >= beside_llama_cpp.keys():
        write_llama_cpp_part({name: standings[name] for name in beside_llama_cpp})
    if results.keys() >= set(beside_pytorch):
        write_pytorch_part(
            results, {name: standings[name] for name in beside_pytorch if name in standings}
        )


if __name__ == "__main__":
    main()
