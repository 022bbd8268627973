"""With no device named, a driver that does not work is never passed over in silence."""

import json
import os
import subprocess

import pytest


@pytest.mark.parametrize(
    ("error", "advice"), [(803, "reinstall"), (804, "reinstall"), (34, "stub"), (100, None)]
)
def test_the_cpu_stands_in_with_a_warning(build_dir, source_dir, tmp_path, error, advice):
    command = [build_dir / "bin/kernsmith", "explain", source_dir / "examples/crop.json", "--json"]
    mock = {"LD_LIBRARY_PATH": str(build_dir / "mocks"), "MOCK_CUDA_ERROR": str(error)}
    env = os.environ | mock | {"KERNSMITH_DB": str(tmp_path / "kernels.db")}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["device"] == "cpu"
    if advice is None:  # A driver that sees no GPU is not broken.
        assert result.stderr == ""
    else:
        assert result.stderr.count("running on the cpu") == 1
        assert f"({error})" in result.stderr
        assert advice in result.stderr
