"""The kit for real GPUs, moved away from its build and run on the simulator."""

import json
import os
import shutil
import subprocess

import pytest

# A little of each kind of step.
SAMPLE = {
    "GTEST_FILTER": "OpsOnDevices.*/views_sim:Integers.*",
    "BENCHMARK_FILTER": "^unpack/1/",
    "KERNSMITH_KIT_EXAMPLES": "crop",
}


@pytest.fixture(scope="module")
def kit(source_dir, build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    subprocess.run([source_dir / "scripts/pack-gpu-kit.sh", build_dir, folder / "kit"], check=True)
    yield (folder / "kit").rename(folder / "some other place")
    shutil.rmtree(folder)


def run(kit, folder, *arguments, env=None):
    """Returns the exit status and the steps by name. There is no C++ compiler to be had."""
    env = {"KERNSMITH_CXX": "/nonexistent", "KERNSMITH_KIT_BUDGET": "0.1s"} | (env or {})
    status = subprocess.run([kit / "run", *arguments], cwd=folder, env=os.environ | env).returncode
    report = json.loads((folder / "report.json").read_text())
    assert report["failures"] == sum(step["status"] != 0 for step in report["steps"])
    return status, {step["name"]: step for step in report["steps"]}


def test_it_is_small_and_loads_only_its_own_libraries_and_the_runtimes(kit):
    assert sum(file.stat().st_size for file in kit.rglob("*")) < 50e6
    listing = subprocess.check_output(["ldd", *(kit / "bin").iterdir()], text=True)
    outside = {
        line.split()[0].split(".")[0]
        for line in listing.splitlines()
        if "=>" in line and str(kit) not in line
    }
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++"}


@pytest.mark.parametrize(
    "env", [SAMPLE, pytest.param({}, marks=pytest.mark.slow)], ids=["sample", "whole"]
)
def test_it_runs_on_the_simulator(kit, tmp_path, env):
    status, steps = run(kit, tmp_path, "sim", env=env)
    assert status == 0, (tmp_path / "report.log").read_text()[-4000:]
    assert steps["doctor"]["result"]["simulator"] == str(kit / "lib/libkernsmith-sim.so")
    assert steps["ops_test"]["result"]["tests"] > 0
    assert steps["pitfalls_test"]["result"]["tests"] > 0
    assert steps["check crop"]["result"]["check"] == "passed"
    assert steps["check crop"]["result"]["tuned"] == 1
    assert steps["bench_kernels"]["result"]["benchmarks"]


def test_a_missing_gpu_is_reported(kit, tmp_path):
    status, steps = run(kit, tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (status, list(steps)) == (1, ["doctor"])
    assert "GPU" in steps["doctor"]["result"]["devices"][0]["problem"]
