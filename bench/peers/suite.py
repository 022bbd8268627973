"""The benchmark suite's descriptors, and the command's work on them."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Descriptor = dict[str, Any]


def suite(build: Path, rows: int, pattern: str = "") -> dict[str, Descriptor]:
    command = [str(build / "bin/bench_goals"), "--list", f"--rows={rows}", f"--filter={pattern}"]
    subjects: dict[str, Descriptor] = json.loads(subprocess.check_output(command))
    return subjects


def kernsmith(build: Path, verb: str, descriptor: Descriptor, sm: int, *flags: str) -> bytes:
    """With default configs, on the simulator."""
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.json")
        job.write_text(json.dumps(descriptor))
        common = [str(job), f"--device=sim:sm_{sm}", f"--db={folder}/k.db"]
        return subprocess.check_output([str(build / "bin/kernsmith"), verb, *common, *flags])


def explain(build: Path, descriptor: Descriptor, sm: int) -> Any:
    """What it says of the one kernel."""
    (kernel,) = json.loads(kernsmith(build, "explain", descriptor, sm, "--json"))["kernels"]
    return kernel
