"""Each of the manual's job pages, followed from top to bottom in one shell.

A block whose fence names a file is saved, and each `$` line of a `console` block is run. The lines
that the page shows under a command must be in its output, in order. `...` stands for any text, and
the simulator's estimates, which start with `~`, may differ.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)

# A build has no kernsmith-config. tests/python/test_install.py tries the installed one.
PROLOGUE = 'set -e\nkernsmith-config() { echo "$PWD"; }\n'
PKG_CONFIG = """Name: kernsmith
Description: The build
Version: 0
Cflags: -I{source}/api/include
Libs: -L{build}/lib -lkernsmith -Wl,-rpath,{build}/lib
"""


def plain(text):
    return re.sub(r" +", " ", re.sub(r"~[\d.]+", "~", text))


def shows(output, lines):
    pieces = (piece.strip() for line in lines.splitlines() for piece in plain(line).split("..."))
    return re.search(".*?".join(map(re.escape, pieces)), plain(output), re.DOTALL)


@pytest.fixture
def follow(source_dir, build_dir, tmp_path):
    """Gives what each command printed, the last time that it ran."""

    def follow_page(name):
        script, commands = PROLOGUE, []
        for kind, file, block in BLOCK.findall((source_dir / "docs" / name).read_text()):
            if file:
                script += f"cat > {file} <<'END_OF_FILE'\n{block}END_OF_FILE\n"
            for command, lines in COMMAND.findall(block) if kind == "console" else []:
                log = tmp_path / f"{len(commands)}.log"
                script += f"{{ {command.replace('20s', '2s')}\n}} > {log.name}\n"
                commands.append((command, lines, log))

        (tmp_path / "examples").symlink_to(source_dir / "examples")
        (tmp_path / "kernsmith.pc").write_text(
            PKG_CONFIG.format(source=source_dir, build=build_dir)
        )
        path = f"{build_dir}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "KERNSMITH_DB": str(tmp_path / "store.db")}
        with subprocess.Popen(
            ["bash", "-xc", script], cwd=tmp_path, env=env, start_new_session=True
        ) as shell:
            try:
                assert shell.wait(timeout=1200) == 0
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGTERM)  # Such as a daemon that the page started.

        for command, lines, log in commands:
            assert shows(log.read_text(), lines), f"$ {command}\n{log.read_text()}"
        return {command: log.read_text() for command, _, log in commands}

    return follow_page


def test_run_a_checkpoint(follow, source_dir, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(source_dir / "tests/models")
    from tiny import tiny_model, write_gguf

    write_gguf(tiny_model(), tmp_path / "model.gguf")
    follow("run-a-checkpoint.md")


def test_write_a_format(follow):
    printed = follow("write-a-format.md")
    assert len(printed["python check.py"].splitlines()) == 3, "the kernel has a remark"


def test_tune_a_kernel(follow):
    printed = follow("tune-a-kernel.md")
    assert "1 winner" in next(text for command, text in printed.items() if "export" in command)


def test_ship_to_cpp(follow):
    printed = follow("ship-to-cpp.md")
    expected, *shipped = (
        [float(word) for word in printed[command].split()]
        for command in ("python export.py", "./main cpu", "./main sim")
    )
    assert len(expected) == 4
    assert shipped == [pytest.approx(expected, abs=2e-3)] * 2


@pytest.mark.skipif(not shutil.which("curl"), reason="the page uses curl")
def test_run_the_service(follow):
    printed = follow("run-the-service.md")
    assert '"gain"' in next(text for command, text in printed.items() if "/v1/models" in command)
