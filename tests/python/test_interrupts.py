"""Ctrl-C while kernels compile, in each front end. The compiler here would never end."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from descriptors import descriptor, op, tensor

DEADLINE = 120

# As g++ does, it leaves the work to a child.
COMPILER = """#!/bin/sh
[ "$1" = --version ] && exit
touch "$TMPDIR/scratch.o"
sh -c 'echo $PPID $$ >> "$0.started"; exec sleep 3600' "$0"
exit 1
"""

PROGRAM = descriptor(
    [tensor("x", [7, 9])],
    [op("softmax", "a", "x", dim=0), op("softmax", "b", "a", dim=1), op("cumsum", "y", "b", dim=0)],
    ["y"],
    (),
)

PYTHON = {
    "compile": "kernsmith.compile('program.json', device='cpu')",
    "tune": "kernsmith.tune('program.json', device='cpu')",
    "backend": "import torch; torch.compile(lambda x: (x.exp() @ x).sin(), backend='kernsmith')"
    "(torch.ones(4, 4))",
}
COMMANDS = {
    "run": "run program.json --device cpu",
    "export": "export program.json --device cpu --output program.ksb",
    "tune": "tune program.json --device cpu",
}


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    return False


@contextlib.contextmanager
def compiling(command, folder, stderr=subprocess.DEVNULL):
    """Afterwards, holds the process to having left nothing behind."""
    compiler, started = folder / "c++", folder / "c++.started"
    compiler.write_text(COMPILER)
    compiler.chmod(0o700)
    (folder / "program.json").write_text(json.dumps(PROGRAM))
    variables = {"KERNSMITH_CXX": compiler, "KERNSMITH_DB": folder / "k.db", "TMPDIR": folder}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | variables | {"TERM": "xterm"},
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for(lambda: started.exists() or process.poll() is not None)
            yield process
            wait_for(lambda: not any(map(is_alive, started.read_text().split())))
            assert list(folder.glob("kernsmith-??????")) == []
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def command_for(build_dir):
    def command(front_end, what):
        if front_end == "python":
            return [sys.executable, "-c", f"import kernsmith; {PYTHON[what]}"]
        return [build_dir / "bin/kernsmith", *COMMANDS[what].split()]

    return command


@pytest.mark.parametrize(
    ("front_end", "what", "send"),
    [
        # A terminal signals the whole group, and a supervisor only the process.
        ("python", "compile", os.killpg),
        ("python", "compile", os.kill),
        ("python", "tune", os.kill),
        ("python", "backend", os.kill),
        ("command", "run", os.killpg),
        ("command", "run", os.kill),
        ("command", "export", os.kill),
        ("command", "tune", os.kill),
    ],
)
def test_it_stops_and_leaves_nothing(command_for, tmp_path, front_end, what, send):
    with compiling(command_for(front_end, what), tmp_path) as process:
        send(process.pid, signal.SIGINT)
        assert process.wait(DEADLINE) == -signal.SIGINT


@pytest.mark.parametrize(("front_end", "what"), [("python", "compile"), ("command", "run")])
def test_a_terminal_shows_progress(command_for, tmp_path, front_end, what):
    terminal, stderr = pty.openpty()
    os.set_blocking(terminal, False)
    shown = bytearray()

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(terminal, 1 << 16))
        return text in shown

    with compiling(command_for(front_end, what), tmp_path, stderr) as process:
        wait_for(lambda: shows(b"compiled 0 of 3 kernels"))
        process.send_signal(signal.SIGINT)
        wait_for(lambda: shows(b"\r\x1b[K"))
    os.close(terminal)
    os.close(stderr)


def test_a_host_with_its_own_use_for_ctrl_c_gets_its_kernels(python, tmp_path, monkeypatch):
    compiler = tmp_path / "c++"
    compiler.write_text("""#!/bin/sh
        [ "$1" != --version ] && mkdir "$0.once" 2> /dev/null && kill -INT $PPID $$
        exec g++ "$@"
    """)
    compiler.chmod(0o700)
    monkeypatch.setenv("KERNSMITH_CXX", str(compiler))
    script = """
        import signal, descriptors, kernsmith, numpy as np
        signal.signal(signal.SIGINT, lambda *_: print("handled"))
        x = np.ones((1, 1), np.float32)
        print(kernsmith.compile(descriptors.subtract(), device="cpu")(3 * x, x))
    """
    assert python(script) == "handled\n[[2.]]"
