"""scripts/tidy.py's cache, on a small project. It must never pass what clang-tidy would fail."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
CLANG_TIDY = shutil.which("clang-tidy", path=SEARCH_PATH)
pytestmark = pytest.mark.skipif(not CLANG_TIDY, reason="clang-tidy is not installed")

CONFIG = "{Checks: '-*,modernize-use-%s', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}"
FAULT = "inline int* fault() { return 0; }\n"
FILES = {
    ".gitignore": "build\n",
    ".clang-tidy": CONFIG % "nullptr",
    "src/first.cpp": '#include "lib/outer.h"\n',
    "src/last.cpp": f"typedef int Number;\n#ifdef FAULTY\n{FAULT}#endif\n",
    "lib/outer.h": '#include "lib/inner part.h"\n#include <system.h>\n',
    "lib/inner part.h": "// NOLINTNEXTLINE\ninline int* excused() { return 0; }\n",
    "lib/unused.h": "",
    "../system/system.h": "",
    "templates/cpu/packet.h": '#include "common/base.h"\n',
    "templates/common/base.h": "",
}


class Project:
    """As in the real build, two files are one unit, and headers are found through a link."""

    def __init__(self, root, script):
        self.root, self._script = root, script
        for name, text in FILES.items():
            self.write(name, text)
        unit = "".join(f'#include "{root}/src/{name}.cpp"\n' for name in ("first", "last"))
        self.write("build/Unity/unit.cxx", unit)
        (root / "build/lib").symlink_to(root / "lib")
        self.configure()
        subprocess.run(["git", "init", "--quiet", root], check=True)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def configure(self, flags=""):
        build, unit = self.root / "build", self.root / "build/Unity/unit.cxx"
        command = f"c++ -I{build} -isystem {self.root.parent}/system {flags} -o unit.o -c {unit}"
        entry = {"directory": str(build), "file": str(unit), "command": command}
        self.write("build/compile_commands.json", json.dumps([entry]))

    def wrap_clang_tidy(self, line):
        self.write("../bin/clang-tidy", f'#!/bin/sh\n"{CLANG_TIDY}" "$@" || exit\n{line}\n')
        (self.root.parent / "bin/clang-tidy").chmod(0o755)

    def lint(self, *files):
        shared = self.root.parent
        env = os.environ | {"KERNSMITH_TOOLS": str(shared), "PATH": f"{shared}/bin:{SEARCH_PATH}"}
        files = files or ("src/first.cpp", "src/last.cpp")
        command = [sys.executable, self._script, "build", *files]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        counts = re.search(r"(\d+) of (\d+) units had passed", done.stdout)
        assert counts, done.stderr
        return "failed" if done.returncode else "cached" if counts[1] == counts[2] else "passed"


@pytest.fixture
def clone(source_dir, tmp_path):
    return lambda name: Project(tmp_path / name, source_dir / "scripts/tidy.py")


@pytest.fixture
def project(clone):
    return clone("one")


def test_clones_share_passes_but_not_each_others_files(project, clone):
    other = clone("two")
    assert (project.lint(), other.lint()) == ("passed", "cached")
    other.write("lib/unused.h", FAULT)
    assert other.lint() == "cached"
    other.write("lib/outer.h", FAULT)
    assert (other.lint(), other.lint(), project.lint()) == ("failed", "failed", "cached")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("src/first.cpp", FAULT),
        ("src/last.cpp", FAULT),
        ("lib/inner part.h", FILES["lib/inner part.h"].replace("NOLINTNEXTLINE", "A comment.")),
        ("../system/system.h", "#define FAULTY\n"),
        ("src/lib/outer.h", FAULT),  # It hides lib/outer.h.
        (".clang-tidy", CONFIG % "using"),
        ("src/.clang-tidy", CONFIG % "using"),
    ],
)
def test_a_change_is_checked(project, name, text):
    assert (project.lint(), project.lint()) == ("passed", "cached")
    project.write(name, text)
    assert project.lint() == "failed"


def test_a_deleted_header_is_missed(project):
    assert project.lint() == "passed"
    (project.root / "../system/system.h").unlink()
    assert project.lint() == "failed"


@pytest.mark.parametrize("file", ["src/last.cpp", "lib/unused.h"])
def test_other_flags_are_checked(project, file):
    project.write("lib/unused.h", FILES["src/last.cpp"])
    assert (project.lint(file), project.lint(file)) == ("passed", "cached")
    project.configure("-DFAULTY")
    assert project.lint(file) == "failed"


def test_a_template_depends_on_its_own_clone(project, clone):
    template, other = "templates/cpu/packet.h", clone("two")
    assert (project.lint(template), other.lint(template)) == ("passed", "cached")
    other.write("templates/common/base.h", FAULT)
    assert other.lint(template) == "failed"


def test_another_version_checks_again(project):
    assert project.lint() == "passed"
    project.wrap_clang_tidy('[ "$1" != --version ] || echo patched')
    assert (project.lint(), project.lint()) == ("passed", "cached")


def test_an_edit_during_a_check_is_not_taken_as_checked(project):
    project.wrap_clang_tidy(f"[ \"$1\" != --quiet ] || echo '{FAULT}' > lib/outer.h")
    assert (project.lint(), project.lint()) == ("passed", "failed")
