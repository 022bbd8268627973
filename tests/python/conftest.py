import subprocess
import sys
import textwrap

import numpy as np
import pytest


@pytest.fixture(scope="session")
def shared_db(tmp_path_factory):
    return tmp_path_factory.mktemp("db") / "kernels.db"


@pytest.fixture(autouse=True)
def private_store(monkeypatch, shared_db):
    """Tests share compiled kernels, and leave the user's store alone."""
    monkeypatch.setenv("KERNSMITH_DB", str(shared_db))


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def python(source_dir):
    """Runs a script in a new process, where it can import descriptors.py, and gives its output."""

    def run(script):
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            cwd=source_dir / "tests/python",
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    return run
