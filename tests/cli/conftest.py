import json
import os
import subprocess

import numpy as np
import pytest


class Command:
    """Runs `kernsmith` in a folder of its own."""

    def __init__(self, program, folder, db):
        self.program = program
        self.folder = folder
        self.db = db

    def __call__(self, *arguments, status=0, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"KERNSMITH_DB": str(self.db)} | (env or {}),
            timeout=600,
            **options,
        )
        assert result.returncode == status, result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refuses(self, *arguments, saying, status=2, **options):
        result = self(*arguments, status=status, **options)
        for phrase in saying:
            assert phrase in result.stderr

    def save(self, descriptor, name="program.json"):
        (self.folder / name).write_text(json.dumps({"version": 1} | descriptor))
        return name

    def merge(self, tuning, *arguments):
        """Imports an export, and returns the counts."""
        report = self.json("db", "import", "-", *arguments, input=json.dumps(tuning))
        return report["files"][0]

    def run(self, descriptor, inputs, output, *arguments, device="cpu"):
        """Returns one result, and the report."""
        for name, array in inputs.items():
            np.save(self.folder / f"{name}.npy", array)
            arguments += ("--input", f"{name}={name}.npy")
        arguments += ("--output", f"{output}=result.npy", "--device", device)
        report = self.json("run", self.save(descriptor), *arguments)
        return np.load(self.folder / "result.npy"), report


@pytest.fixture(scope="session")
def shared_db(tmp_path_factory):
    return tmp_path_factory.mktemp("db") / "kernels.db"


@pytest.fixture
def kernsmith(build_dir, tmp_path, shared_db):
    """Tests share compiled kernels."""
    return Command(build_dir / "bin/kernsmith", tmp_path, shared_db)


@pytest.fixture
def fresh(build_dir, tmp_path):
    """The command, with an empty database."""
    return Command(build_dir / "bin/kernsmith", tmp_path, tmp_path / "fresh.db")


@pytest.fixture
def example(source_dir):
    return lambda name: json.loads((source_dir / "examples" / f"{name}.json").read_text())


@pytest.fixture
def affine():
    return {
        "name": "affine",
        "dims": {"n": {"min": 1, "opt": 4096, "max": 65536}},
        "inputs": [{"name": "x", "dtype": "int32", "shape": ["n"], "range": [10, 20]}],
        "ops": [
            {"out": "tripled", "op": "mul", "in": ["x", 3]},
            {"out": "y", "op": "add", "in": ["tripled", 1]},
        ],
        "outputs": ["y"],
    }


@pytest.fixture
def tuning_file(source_dir):
    return source_dir / "tests/cli/fixtures/tuning-v1.json"


@pytest.fixture
def tuning(tuning_file):
    return json.loads(tuning_file.read_text(encoding="utf-8"))


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
