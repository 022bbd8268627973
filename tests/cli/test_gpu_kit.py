"""The kit for real GPUs, moved away from its build and run on the simulator."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

# A little of each kind of step. The tests have all run on the simulator already, outside the kit.
SAMPLE = {
    "GTEST_FILTER": "OpsOnDevices.*/bit_fields_sim:Streams.AGraph*",
    "BENCHMARK_FILTER": "warm_call",
    "KERNSMITH_KIT_KERNELS": "^unpack/3",
    "KERNSMITH_KIT_STEPS": "tests latency pytorch suite",
}
WHOLE = {
    "GTEST_FILTER": "TunerWorker.*/sim:Streams.*:Integers.*:Templates.RunAs*/Unpack_sim",
    "KERNSMITH_KIT_STEPS": "tests examples latency pytorch suite",
}


@pytest.fixture(scope="module")
def kit(source_dir, build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    subprocess.run([source_dir / "scripts/pack-gpu-kit.sh", build_dir, folder / "kit"], check=True)
    yield (folder / "kit").rename(folder / "some other place")
    shutil.rmtree(folder)


def run(kit, folder, *arguments, env=None):
    """Returns the exit status and the steps by name. There is no C++ compiler to be had."""
    env = {
        "KERNSMITH_CXX": "/nonexistent",
        "KERNSMITH_KIT_BUDGET": "0.1s",
        "KERNSMITH_KIT_SECONDS": "3600",
        "KERNSMITH_KIT_PYTHON": sys.executable,
    } | (env or {})
    status = subprocess.run([kit / "run", *arguments], cwd=folder, env=os.environ | env).returncode
    report = json.loads((folder / "report.json").read_text())
    assert report["failures"] == sum(step["status"] != 0 for step in report["steps"])
    return status, {step["name"]: step for step in report["steps"]}


def goals(kit, *flags, device="sim"):
    command = [kit / "bin/bench_goals", f"--device={device}", "--rows=8", "--budget=0.1", *flags]
    report = json.loads(subprocess.check_output(command))
    return report, {kernel["name"]: kernel for kernel in report["kernels"]}


def test_it_is_small_and_loads_only_its_own_libraries_and_the_runtimes(kit):
    assert sum(file.lstat().st_size for file in kit.rglob("*")) < 60e6
    listing = subprocess.check_output(["ldd", *(kit / "bin").iterdir()], text=True)
    outside = {
        line.split()[0].split(".")[0]
        for line in listing.splitlines()
        if "=>" in line and str(kit) not in line
    }
    assert outside <= {"libc", "libm", "libz", "libgcc_s", "libstdc++"}


@pytest.mark.parametrize(
    "env", [SAMPLE, pytest.param(WHOLE, marks=pytest.mark.slow)], ids=["sample", "whole"]
)
def test_it_runs_on_the_simulator(kit, tmp_path, env):
    status, steps = run(kit, tmp_path, "sim", env=env)
    assert status == 0, (tmp_path / "report.log").read_text()[-4000:]
    assert steps["doctor"]["result"]["simulator"] == str(kit / "lib/libkernsmith-sim.so")
    assert sum(steps[name]["result"]["tests"] for name in steps if name.startswith("tests")) > 1
    assert steps["latency"]["result"]["benchmarks"]

    suite = steps["suite"]["result"]
    assert suite["estimated"]
    assert "simulator" in suite["pytorch_problem"]
    counts = (len(suite["kernels"]), suite["goals"]["unknown"])
    assert counts == ((1, 1) if env is SAMPLE else (42, 39))
    for kernel in suite["kernels"]:
        assert kernel["candidates"] > 0
        is_met = kernel["seconds"] * 0.85 <= kernel["copy_seconds"]
        assert kernel["goals"].get("bandwidth", is_met) == is_met
    if env is WHOLE:
        checked = steps["check crop"]["result"]
        assert (checked["check"], checked["tuned"]) == ("passed", 1)


@pytest.mark.slow
def test_its_python_part_runs_on_the_simulator(source_dir, build_dir, tmp_path):
    """With the pytest that it carries, and the module on the stable ABI."""
    if not (build_dir / "python/kernsmith/_core.abi3.so").exists():
        pytest.skip("`make portable` builds that module")
    command = [source_dir / "scripts/install.sh", "kit-packages"]
    places = {
        "KERNSMITH_TOOLS": tmp_path,
        "KERNSMITH_VENV": sys.prefix,
        "KIT_PYTHON_VERSION": sysconfig.get_python_version(),
    }
    packages = subprocess.check_output(command, env=os.environ | places, text=True).strip()
    record = [sys.executable, source_dir / "tests/kit/record.py", build_dir / "recordings"]
    subprocess.run(record, check=True)
    pack = [source_dir / "scripts/pack-gpu-kit.sh", build_dir, tmp_path / "kit", packages]
    subprocess.run(pack, check=True)
    env = {
        "KERNSMITH_CXX": "",
        "KERNSMITH_KIT_STEPS": "backend streams cupy sanitizer models",
        "KERNSMITH_KIT_MODELS": "qwen3 or Q4_K",
        "KERNSMITH_KIT_TESTS": "sim and (test_stories or hot_swap)",
    }
    status, steps = run(tmp_path / "kit", tmp_path, "sim", env=env)
    assert status == 0, (tmp_path / "report.log").read_text()[-4000:]
    assert list(steps) == ["doctor", "backend", "streams", "cupy", "models"]
    assert len(steps["backend"]["result"]["passed"]) > 20
    assert len(steps["models"]["result"]["passed"]) == 2
    assert steps["streams"]["result"]["passed"]
    assert steps["cupy"]["result"]["skipped"]


def test_an_unknown_step_is_refused(kit, tmp_path):
    env = os.environ | {"KERNSMITH_KIT_STEPS": "backend strems"}
    done = subprocess.run([kit / "run", "sim"], cwd=tmp_path, env=env, capture_output=True)
    assert (done.returncode, b"backend streams cupy" in done.stderr) == (2, True)


def test_kernels_are_held_against_inductor_and_timed_beside_cublas(kit, build_dir, tmp_path):
    times = {
        "transpose/float32": {"inductor_seconds": 1},
        "column_sum/float32": {"inductor_seconds": 1e-9},
    }
    (tmp_path / "peers.json").write_text(json.dumps({"kernels": times}))
    flags = [f"--peers={tmp_path}/peers.json", f"--cublas={build_dir}/mocks/libmock_cublas.so"]
    _, kernels = goals(kit, "--filter=(transpose|column_sum)/float32", *flags)
    assert [kernels[name]["goals"]["inductor"] for name in times] == [True, False]
    for kernel in kernels.values():
        assert kernel.get("cublas_problem") is None
        assert "cublas_seconds" in kernel


@pytest.mark.slow
@pytest.mark.parametrize("sm", [90, 100])
def test_gemm_is_held_against_cublas_up_to_hopper(kit, build_dir, sm):
    flags = ["--filter=gemm/float32", f"--cublas={build_dir}/mocks/libmock_cublas.so"]
    (kernel,) = goals(kit, *flags, device=f"sim:sm_{sm}")[1].values()
    is_met = kernel["cublas_seconds"] >= 0.95 * kernel["seconds"]
    assert kernel["goals"] == ({"cublas": is_met} if sm == 90 else {})


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [1e-9, 1])
def test_attention_is_held_against_pytorch(kit, tmp_path, seconds):
    peers = tmp_path / "peers.json"
    peers.write_text(json.dumps({"kernels": {"decode": {"pytorch_seconds": seconds}}}))
    _, kernels = goals(kit, "--filter=decode", f"--peers={peers}")
    assert kernels["decode"]["goals"] == {"pytorch": seconds == 1}


@pytest.mark.slow
def test_pytorch_and_inductor_are_timed(kit, tmp_path):
    """On the CPU, which is all that they have here."""
    chosen = "--filter=residual_rms_norm/bfloat16"
    with open(tmp_path / "suite.json", "w") as suite:
        subprocess.run([kit / "bin/bench_goals", "--list", "--rows=8", chosen], stdout=suite)
    with open(tmp_path / "peers.json", "w") as peers:
        script = [sys.executable, "-B", kit / "python/time_torch.py", suite.name, "--device=cpu"]
        subprocess.run(script, stdout=peers, check=True)
    report, kernels = goals(kit, chosen, f"--peers={peers.name}", device="cpu")
    (kernel,) = kernels.values()
    assert kernel.get("peer_problem") is None
    assert min(kernel["pytorch_seconds"], kernel["inductor_seconds"]) > 0
    assert report["goals"]["unknown"] == 0


def test_a_step_that_hangs_is_stopped_and_reported(kit, tmp_path):
    hangs = tmp_path / "hanging kit"
    (hangs / "bin").mkdir(parents=True)
    shutil.copy(kit / "run", hangs)
    (hangs / "bin/kernsmith").write_text('#!/bin/sh\n[ "$4" != --json ] || exec sleep 600\n')
    (hangs / "bin/kernsmith").chmod(0o755)
    status, steps = run(hangs, tmp_path, "sim", env={"KERNSMITH_KIT_SECONDS": "1"})
    assert (status, steps["doctor"]["status"], steps["doctor"]["result"]) == (1, 124, None)


def test_a_missing_gpu_is_reported(kit, tmp_path):
    status, steps = run(kit, tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (status, list(steps)) == (1, ["doctor"])
    assert "GPU" in steps["doctor"]["result"]["devices"][0]["problem"]
