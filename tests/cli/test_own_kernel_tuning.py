"""The search over a user's kernel. Faults are planted in the configs that would otherwise win."""

import contextlib
import sqlite3

import numpy as np
import pytest
from own_kernels import AFFINE, BODY_LINE, MARKED, RIGHT, numbers, write_kernel

DECLARED = AFFINE | {"ops": [], "outputs": [{"name": "y", "dtype": "int32", "shape": ["n"]}]}
# Only FAULT=0 does this, so that every other config is quicker.
DAWDLE = "if (FAULT == 0) for (int k = 0; k < 40; ++k) static_cast<volatile int*>(y)[i] = k;"


def tune(command, kernel, device, descriptor=AFFINE, *arguments, status=0, budget="10m"):
    """The one kernel's report. The spaces here are exhausted long before the budget is."""
    arguments += ("--kernel", kernel, "--device", device, "--budget", budget)
    report = command.json("tune", command.save(descriptor), *arguments, status=status)
    (tuned,) = report["programs"][0]["kernels"]
    return tuned


def outcomes(command):
    with contextlib.closing(sqlite3.connect(command.db)) as database:
        rows = database.execute("SELECT config, outcome, detail FROM measurements").fetchall()
    return {config: (outcome, detail) for config, outcome, detail in rows}


def plant(command, device, faults, **keys):
    """Tunes the right kernel beside faulty ones, and returns each one's outcome and detail."""
    cases = " ".join(f"if (FAULT == {k}) {{ {code} }}" for k, code in enumerate(faults, 1))
    parameters = {"FAULT": list(range(len(faults) + 1))}
    body = f"{DAWDLE} if (FAULT == 0) {RIGHT} {cases}"
    tuned = tune(
        command, write_kernel(command.folder, device, body, parameters=parameters, **keys), device
    )
    assert tuned["best"]["config"] == {"FAULT": 0}
    assert (tuned["candidates"]["failed"], len(tuned["failures"])) == (len(faults), len(faults))
    found = outcomes(command)
    return [found[f"FAULT={k}"] for k in range(1, len(faults) + 1)]


def test_the_winner_is_stored_used_and_shared(fresh, device, tmp_path):
    body = f"{DAWDLE} {RIGHT}"
    keys = {"parameters": {"FAULT": [0, 1, 2]}, "restrictions": ["FAULT == 0 or 4 // FAULT != 2"]}
    kernel = write_kernel(fresh.folder, device, body, **keys)
    tuned = tune(fresh, kernel, device)
    assert (tuned["default"]["config"], tuned["best"]["config"]) == ({"FAULT": 0}, {"FAULT": 1})
    assert tuned["candidates"]["legal"] == 2
    assert tuned["generated_seconds"] > 0

    run = ("run", "program.json", "--kernel", kernel, "--device", device, "--check")
    assert fresh.json(*run)["tuned"] == 1
    fresh("report")
    assert "FAULT" in (fresh.folder / "kernsmith-report.html").read_text()
    fresh("db", "export", "--measurements", "--output", "winners.json")
    other = ("--db", tmp_path / "other.db")
    fresh("db", "import", "winners.json", *other)
    assert fresh.json(*run, *other)["tuned"] == 1

    # Other bounds leave the kernel as it was, and other source does not.
    fresh.save(AFFINE | {"name": "renamed", "dims": {"n": {"min": 1, "opt": 4000, "max": 5000}}})
    assert fresh.json(*run)["tuned"] == 1
    write_kernel(fresh.folder, device, f"{body} /* Edited. */", **keys)
    assert fresh.json(*run)["tuned"] == 0


def test_wrong_and_crashing_candidates_never_win(fresh, device):
    wrong, missing, overrun, clobber, tail, crash = plant(
        fresh,
        device,
        [
            "y[i] = 3 * x[i] + (i == 1234 ? 0 : 1);",
            f"if (i != 77) {RIGHT}",
            f"{RIGHT} if (i == 0) y[n] = 0;",
            f"{RIGHT} const_cast<int*>(x)[i] = 0;",
            f"if (i < n / 2 * 2) {RIGHT}",
            "static_cast<volatile int*>(y)[i + (1LL << 44)] = 0;",
        ],
    )
    assert wrong[0] == missing[0] == overrun[0] == clobber[0] == tail[0] == "wrong"
    assert "'y': at [1234]" in wrong[1]
    assert "'y': at [77]" in missing[1]
    assert "'y': written outside its bounds" in overrun[1]
    assert "'x': written" in clobber[1]
    assert "which its guards allow" in tail[1]
    assert crash[0] == "crashed"


def test_the_simulator_finds_races_misalignment_and_endless_loops(fresh, monkeypatch):
    monkeypatch.setenv("KERNSMITH_SIM_MAX_INSTRUCTIONS", "100000")
    # The threads are in one warp, so the result would come out right.
    race = (
        "__shared__ int s[64]; const int t = threadIdx.x; s[t ^ 1] = x[i ^ 1];"
        ' asm volatile("" ::: "memory"); y[i] = 3 * s[t] + 1;'
    )
    wide = (
        "const int2 two = reinterpret_cast<const int2*>(x)[i / 2];"
        " y[i] = 3 * (i % 2 ? two.y : two.x) + 1;"
    )
    endless = "while (static_cast<const volatile int*>(x)[i] > 0) {}"
    found = plant(fresh, "sim", [race, wide, endless], alignments={"x": 4}, guards=["n % 64 == 0"])
    for (_, detail), cause in zip(found, ["race", "'x' aligned to just 4", "endless"], strict=True):
        assert cause in detail
        assert f"cuda.cc:{BODY_LINE}" in detail


@pytest.mark.slow
def test_a_candidate_that_hangs_never_wins(fresh):
    [(outcome, _)] = plant(fresh, "cpu", ["while (static_cast<const volatile int*>(x)[i] > 0) {}"])
    assert outcome == "timed out"


def test_a_faulty_default_does_not_end_the_search(fresh):
    keys = {"parameters": {"K": [8, 3, 1, 2]}, "guards": ["n % K == 0"]}
    body = "static_assert(K != 3); y[i] = 3 * x[i] + K;"
    kernel = write_kernel(fresh.folder, "sim", body, **keys)
    assert tune(fresh, kernel, "sim", AFFINE, "--dim", "n=12")["best"]["config"] == {"K": 1}
    found = {config: outcome for config, (outcome, _) in outcomes(fresh).items()}
    assert found == {"K=8": "skipped", "K=3": "compile error", "K=1": "timed", "K=2": "wrong"}


def test_generated_code_replaces_a_refused_default(fresh, device):
    kernel = write_kernel(fresh.folder, device, MARKED)
    tune(fresh, kernel, device, status=1)
    own = ("--kernel", kernel, "--device", device)
    # The verdict holds for other sizes, and for other GPUs.
    elsewhere = "cpu" if device == "cpu" else "sim:sm_90"
    y, report = fresh.run(AFFINE, {"x": numbers(9)}, "y", "--kernel", kernel, device=elsewhere)
    assert (list(y), report["fallback"]) == (list(3 * numbers(9) + 1), True)
    assert "since tuning has refused your kernel" in fresh("explain", "program.json", *own).stdout
    fresh.refuses("run", "program.json", *own, "--check", status=1, saying=["fails the check"])
    assert "refused it: 'y': at [0]" in fresh("export", "program.json", *own).stderr
    assert fresh.json("run", "program.ksb", "--device", device, "--check")["fallback"]


def test_a_winner_does_not_serve_sizes_at_which_it_was_refused(fresh):
    kernel = write_kernel(fresh.folder, "sim", f"if (i < 5000) {RIGHT}")
    tune(fresh, kernel, "sim")
    tune(fresh, kernel, "sim", AFFINE, "--dim", "n=6000", status=1)
    for count, is_generated in [(4096, False), (6000, True)]:
        y, report = fresh.run(AFFINE, {"x": numbers(count)}, "y", "--kernel", kernel, device="sim")
        assert (y[-1], report["fallback"]) == (3 * count - 2, is_generated)


def test_a_refused_default_with_no_generated_code_is_an_error(fresh):
    kernel = write_kernel(fresh.folder, "sim", f"{RIGHT} if (i == 0) y[n] = 0;")
    tune(fresh, kernel, "sim", DECLARED, status=1)
    for verb in ("run", "export"):
        arguments = (verb, "program.json", "--kernel", kernel, "--device", "sim")
        fresh.refuses(*arguments, saying=["outside its bounds", "no generated code"])


def test_the_default_config_is_the_reference_for_declared_results(fresh, device):
    body = f"{DAWDLE} y[i] = x[i] * x[i] + (FAULT == 2);"
    kernel = write_kernel(fresh.folder, device, body, parameters={"FAULT": [0, 1, 2]})
    tuned = tune(fresh, kernel, device, DECLARED)
    assert tuned["best"]["config"] == {"FAULT": 1}
    assert outcomes(fresh)["FAULT=2"][0] == "wrong"
    assert "generated_seconds" not in tuned
    fresh("run", "program.json", "--kernel", kernel, "--device", device, "--check")

    kernel = write_kernel(fresh.folder, device, "if (i > 0) y[i] = x[i];")
    assert (
        "its default config is the reference"
        in tune(fresh, kernel, device, DECLARED, status=1)["error"]
    )


def test_declared_results_are_checked_at_odd_sizes_too(fresh, device):
    even_part = "if (i < n / 2 * 2) y[i] = x[i];"
    body = f"{DAWDLE} if (FAULT == 1) {{ {even_part} }} else y[i] = x[i];"
    # The last config asks for less alignment than the reference does.
    keys = {"parameters": {"FAULT": [0, 1, 2]}, "alignments": {"x": "max(16 - 8 * FAULT, 4)"}}
    aligned = "if (FAULT == 0 && reinterpret_cast<unsigned long long>(x) % 16) y[i] = -1;"
    kernel = write_kernel(fresh.folder, device, f"{body} {aligned}", **keys)
    assert tune(fresh, kernel, device, DECLARED)["best"]["config"] == {"FAULT": 2}
    outcome, detail = outcomes(fresh)["FAULT=1"]
    assert outcome == "wrong"
    assert "which its guards allow" in detail

    kernel = write_kernel(fresh.folder, device, even_part)
    assert "which its guards allow" in tune(fresh, kernel, device, DECLARED, status=1)["error"]
    kernel = write_kernel(fresh.folder, device, even_part, guards=["n % 2 == 0"])
    assert tune(fresh, kernel, device, DECLARED)["failures"] == []


def test_answer_files_are_the_reference_even_for_the_default(fresh):
    x = numbers(100)[::-1]
    np.save(fresh.folder / "x.npy", x)
    np.save(fresh.folder / "y.npy", np.gcd(x, 12))
    body = "int a = x[i], b = K; while (b) { const int r = a % b; a = b; b = r; } y[i] = a;"
    files = {"inputs": {"x": "x.npy"}, "answers": {"y": "y.npy"}}
    kernel = write_kernel(fresh.folder, "sim", body, parameters={"K": [6, 12]}, **files)
    run = ("run", fresh.save(DECLARED), "--kernel", kernel, "--device", "sim")
    fresh.refuses(*run, "--check", status=1, saying=["K=6: 'y': at"])
    assert tune(fresh, kernel, "sim", DECLARED)["best"]["config"] == {"K": 12}
    assert fresh.json(*run, "--check")["dims"] == {"n": 100}
    assert fresh.json(*run, "--dim", "n=5000")["tuned"] == 1
    # The winner takes the refused default's place in a bundle too.
    assert fresh.json("export", *run[1:])["architectures"][0]["binaries"] == 1
    fresh("run", "program.ksb", "--device", "sim")
    fresh.refuses("tune", *run[1:], "--dim", "n=5000", saying=["its files have n=100"])


def test_tolerances_decide_what_passes(fresh):
    floats = AFFINE | {"inputs": [AFFINE["inputs"][0] | {"dtype": "float32"}]}
    keys = {
        "signature": "const float* x, float* y, long long n",
        "parameters": {"PARTS": [0, 5, 500, 50000]},
    }
    body = "y[i] = fmaf(3, x[i], 1) * (1 + PARTS * 1e-6F);"

    def passing(**more):
        fresh.db.unlink(missing_ok=True)
        tune(fresh, write_kernel(fresh.folder, "sim", body, **keys, **more), "sim", floats)
        return {config for config, (outcome, _) in outcomes(fresh).items() if outcome == "timed"}

    assert passing() == {"PARTS=0", "PARTS=5"}
    assert passing(tolerances={"y": {"rtol": 1e-3}}) == {"PARTS=0", "PARTS=5", "PARTS=500"}

    keys["parameters"] = {"PARTS": [500]}
    kernel = write_kernel(fresh.folder, "sim", body, **keys, tolerances={"y": {"atol": 0.1}})
    fresh("export", "program.json", "--kernel", kernel, "--arch", "sm_80")
    fresh("run", "program.ksb", "--device", "sim", "--check")


@pytest.mark.slow
def test_a_space_of_a_trillion_configs_is_searched(fresh):
    names = [f"P{k}" for k in range(12)]
    # One in 10,000 is legal. The sum says how long the kernel dawdles, and is 96 by default.
    parameters = {name: [8, *range(8), 9] for name in names}
    restrictions = [f"P{k} == P{k + 1}" for k in range(0, 8, 2)]
    body = f"for (int k = 0; k < delay; ++k) static_cast<volatile int*>(y)[i] = k; {RIGHT}"
    kernel = write_kernel(
        fresh.folder,
        "sim",
        body,
        signature="const int* x, int* y, long long n, int delay",
        arguments=["x", "y", {"int64": "n"}, {"int32": " + ".join(names)}],
        parameters=parameters,
        restrictions=restrictions,
    )
    best = tune(fresh, kernel, "sim", budget="20s")["best"]["config"]
    assert all(best[f"P{k}"] == best[f"P{k + 1}"] for k in range(0, 8, 2))
    assert sum(best.values()) < 96
