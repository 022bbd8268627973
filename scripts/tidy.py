"""usage: tidy.py BUILD FILE...

Runs clang-tidy. Most of its time goes on library headers, so it reads the files in the same units
as the build does (cmake/unity.cmake).
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# Kernel templates belong to no target, so their flags are here.
TEMPLATE = "-- -std=c++17 -Itemplates -Wno-pragma-once-outside-header"
# Each width of register has its own code, whichever this machine has.
CPUS = [
    f"{TEMPLATE} -x c++ --target=x86_64-linux-gnu -march={processor}"
    for processor in ("x86-64", "x86-64-v3", "znver4")
]
CUDA = f"""{TEMPLATE} -x cuda --cuda-device-only --cuda-gpu-arch=sm_80 --cuda-feature=+ptx80
    -nocudainc -nocudalib -include scripts/nvrtc_builtins.h"""
# libstdc++ 12 builds std::stable_sort on a function that it has itself deprecated.
HOST = "--extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-deprecated-declarations"

INCLUDED = re.compile(r'^#include "(.*)"', re.M)


class Unit(NamedTuple):
    files: list[str]
    options: list[str]


def plan_units(build: str, files: list[str]) -> list[Unit]:
    left, units = {os.path.abspath(file): file for file in files}, []
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        source = entry["file"]
        members = INCLUDED.findall(Path(source).read_text()) if "/Unity/" in source else [source]
        if wanted := [left.pop(member) for member in members if member in left]:
            _, *flags = shlex.split(entry["command"].partition(" -o ")[0])
            units.append(Unit(wanted, [*HOST.split(), "--", *flags]))
    for file in left.values():
        if file.startswith("templates/"):
            targets = [CUDA] if file.startswith("templates/cuda/") else CPUS
            units += [Unit([file], target.split()) for target in targets]
        else:
            units.append(Unit([file], ["-p", build, *HOST.split()]))
    return sorted(units, key=lambda unit: len(unit.files), reverse=True)


def findings(unit: Unit) -> str:
    *others, last = unit.files
    command = ["clang-tidy", "--quiet", last]
    if others:
        command += [f"--extra-arg=-include{os.path.abspath(file)}" for file in others]
        # Two files may declare one alias, and the second would look unused.
        command.append("--checks=-bugprone-suspicious-include,-misc-unused-alias-decls")
    done = subprocess.run([*command, *unit.options], capture_output=True, text=True)
    return f"{done.stdout}{done.stderr}clang-tidy failed.\n" if done.returncode else ""


def main() -> int:
    build, *files = sys.argv[1:]
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        report = "".join(pool.map(findings, plan_units(build, files)))
    print(report, end="")
    return int(bool(report))


if __name__ == "__main__":
    sys.exit(main())
