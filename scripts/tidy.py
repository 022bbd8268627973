"""usage: tidy.py BUILD FILE...

Runs clang-tidy. Most of its time goes on library headers, so it reads the files in the same units
as the build does (cmake/unity.cmake). A unit that has passed is not read again until something
that it depends on changes.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from verdicts import Verdicts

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


def run(*command: str) -> subprocess.CompletedProcess[str]:
    # clang spells paths from PWD, which may lead here through a link.
    env = os.environ | {"PWD": os.getcwd()}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@cache
def toolchain() -> str:
    """clang-tidy's version, and the folders in which it finds the system's headers."""
    version = re.sub(r".*Host CPU.*", "", run("clang-tidy", "--version").stdout)
    probe = run("clang-tidy", "--config={Checks: misc-*}", os.devnull, "--", "-xc++", "-v")
    return version + probe.stderr[probe.stderr.index("#include <...> search starts here") :]


def prerequisites(rule: str) -> list[str]:
    """The files that a rule for Make names."""
    words = re.findall(r"(?:\\.|[^\s\\])+", rule.partition(": ")[2])
    return [os.path.join(os.getcwd(), re.sub(r"\\(.)", r"\1", word)) for word in words]


def findings(verdicts: Verdicts, build: str, unit: Unit) -> str | None:
    """None if the unit has passed before."""
    *others, last = unit.files
    command = ["clang-tidy", "--quiet", last]
    if others:
        command += [f"--extra-arg=-include{os.path.abspath(file)}" for file in others]
        # Two files may declare one alias, and the second would look unused.
        command.append("--checks=-bugprone-suspicious-include,-misc-unused-alias-decls")
    key = "\n".join([toolchain(), *command, *unit.options])
    if "--" not in unit.options:  # clang-tidy borrows the flags of whichever file is most like it.
        key += Path(build, "compile_commands.json").read_text()
    if verdicts.has_passed(key):
        return None

    with TemporaryDirectory() as folder:
        rule = Path(folder, "unit.d")
        # clang-tidy drops a plain -MD.
        done = run(*command, f"--extra-arg=-Wp,-MD,{rule}", *unit.options)
        if done.returncode:
            return f"{done.stdout}{done.stderr}clang-tidy failed.\n"
        read = prerequisites(rule.read_text())
    if set(map(os.path.abspath, unit.files)) <= set(read):
        verdicts.record_pass(key, read)
    return ""


def main() -> int:
    build, *files = sys.argv[1:]
    verdicts = Verdicts(Path(os.environ["KERNSMITH_TOOLS"], "tidy-verdicts"), build)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        results = list(pool.map(partial(findings, verdicts, build), plan_units(build, files)))
    report = "".join(filter(None, results))
    print(f"{report}clang-tidy: {results.count(None)} of {len(results)} units had passed before")
    return int(bool(report))


if __name__ == "__main__":
    sys.exit(main())
