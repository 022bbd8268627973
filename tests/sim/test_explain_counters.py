"""What `kernsmith explain` says of the simulator's counters and of waiting jobs."""

import json
import os
import subprocess

import pytest

# Two kernels, with 96 totals between them.
CENTRE = {
    "version": 1,
    "dims": {"n": {"min": 1, "opt": 64, "max": 1 << 24}},
    "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 96]}],
    "ops": [
        {"out": "totals", "op": "sum", "in": ["x"], "dim": 0},
        {"out": "shifted", "op": "sub", "in": ["x", "totals"]},
        {"out": "peaks", "op": "amax", "in": ["shifted"], "dim": 1},
    ],
    "outputs": ["peaks"],
}


@pytest.fixture
def kernsmith(build_dir, tmp_path):
    (tmp_path / "centre.json").write_text(json.dumps(CENTRE))

    def run(verb, *arguments, device="sim"):
        command = [build_dir / "bin/kernsmith", verb, "centre.json", "--device", device, *arguments]
        env = os.environ | {"KERNSMITH_DB": str(tmp_path / "kernels.db")}
        text = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
        return json.loads(text) if "--json" in arguments else text

    return run


def test_sectors_stand_beside_the_least(kernsmith):
    first, second = (kernel["counters"] for kernel in kernsmith("explain", "--json")["kernels"])
    x, totals = first["buffers"]
    assert (x["name"], x["access"], x["broadcast"]) == ("x", "read", False)
    assert x["sectors"] == x["least_sectors"] == 64 * 96 * 4 // 32
    assert (totals["name"], totals["access"]) == ("totals (temporary)", "write")
    again = next(b for b in second["buffers"] if b["name"] == totals["name"])
    assert (again["broadcast"], again["least_sectors"], again["sectors"]) == (True, 12, 64 * 12)
    assert first["instructions"]["global"] >= x["requests"] + totals["requests"]
    assert (first["instructions"]["matrix"], first["bank_conflicts"]) == (0, 0)

    text = kernsmith("explain")
    assert "reading x: 768, 16.0 a request, 1.00 times the least" in text
    assert "64.00 times the least (broadcast)" in text
    assert "warp instructions" in text


def test_huge_sizes_are_explained_but_not_simulated(kernsmith):
    report = kernsmith("explain", "--dim", f"n={1 << 24}", "--json")
    assert "too large" in report["not_counted"]
    assert ["counters" in kernel for kernel in report["kernels"]] == [False, False]


def test_waiting_jobs_are_shown_for_their_own_device(kernsmith):
    assert "waiting" not in kernsmith("explain")
    kernsmith("run")
    report = kernsmith("explain", "--json")
    assert (report["jobs"], [kernel["jobs"] for kernel in report["kernels"]]) == (2, [1, 1])
    assert "2 tuning jobs waiting" in kernsmith("explain")
    assert kernsmith("explain", "--json", device="sim:sm_90")["jobs"] == 0
