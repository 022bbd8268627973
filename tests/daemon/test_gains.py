"""Tuning explains itself: kernels' names, the order of jobs, and what each model has gained."""

import json

import pytest

PENDING = ("tune", "--pending", "--budget", "1ms")


def leave_jobs(machine, name, **widths):
    """Runs a model that has one kernel for each module, which sums a weight of that width."""
    inputs = [
        {"name": f"{module}.weight", "dtype": "float32", "shape": [64, width], "constant": True}
        for module, width in widths.items()
    ]
    ops = [{"out": x, "op": "sum", "in": [f"{x}.weight"], "dim": 1} for x in widths]
    descriptor = {"version": 1, "name": name, "inputs": inputs, "ops": ops, "outputs": list(widths)}
    (machine.folder / "model.json").write_text(json.dumps(descriptor))
    assert machine.kernsmith("run", "model.json", "--device", "cpu")["kernels"] == len(widths)
    return descriptor


def test_the_longest_kernel_goes_first_and_the_negligible_one_gets_no_job(machine):
    leave_jobs(machine, "net", tiny=2, middle=4096, large=16384)
    lines = machine.run("kernsmith", *PENDING).splitlines()
    assert [line.partition(" on cpu")[0] for line in lines if " on cpu" in line] == [
        "net large: sum",
        "net middle: sum",
    ]
    (model,) = machine.kernsmith("db", "list")["models"]
    assert (model["name"], model["tuned"], model["kernels"]) == ("net", 2, 3)
    assert 0.98 < model["tuned_share"] < 1

    # Another model may have nothing longer.
    leave_jobs(machine, "other", tiny=2)
    assert machine.sql("SELECT label FROM jobs") == [("other",)]


def test_a_gain_counts_each_kernel_as_often_as_it_has_run(machine):
    leave_jobs(machine, "net", often=1024, seldom=2048)
    machine.kernsmith(*PENDING)
    for module, calls, before in (("often", 10, 3.0), ("seldom", 1, 14.0)):
        name = f"{module}: sum"
        machine.sql("UPDATE usage SET calls = ? WHERE operation = ?", calls, name)
        machine.sql(
            "UPDATE winners SET default_seconds = ?, seconds = 1 "
            "WHERE kernel = (SELECT kernel FROM usage WHERE operation = ?)",
            before,
            name,
        )
    listed = machine.kernsmith("db", "list")
    assert {winner["operation"] for winner in listed["winners"]} == {"often: sum", "seldom: sum"}
    (model,) = listed["models"]
    assert (model["default_seconds"], model["seconds"], model["gain"]) == (44, 11, 4)
    assert "4.00x" in machine.run("kernsmith", "db", "list")
    assert machine.daemon().request("GET", "/v1/models") == {"models": [model], "stale": []}


@pytest.mark.parametrize(
    ("change", "reason"), [("config = 'gone=1'", "illegal"), ("kernel = 'fused anew'", "unused")]
)
def test_a_winner_that_no_longer_applies_is_named(machine, change, reason):
    machine.leave_job("cpu")
    machine.kernsmith(*PENDING)
    assert machine.kernsmith("db", "list")["stale"] == []
    machine.sql(f"UPDATE winners SET {change}")
    machine.sql("UPDATE usage SET kernel = (SELECT kernel FROM winners)")

    machine.leave_job("cpu")
    listed = machine.kernsmith("db", "list")
    assert [(each["name"], each["reason"]) for each in listed["stale"]] == [("norm", reason)]
    assert [(each["tuned"], each["gain"]) for each in listed["models"]] == [(0, None)]
    assert "no longer apply" in machine.run("kernsmith", "db", "list")
    page = machine.folder / machine.kernsmith("report")["file"]
    assert "no longer applies" in page.read_text(encoding="utf-8")


def test_a_store_that_knows_no_usage_keeps_its_jobs_and_winners(machine):
    machine.leave_job("cpu")
    machine.sql("DROP TABLE usage")
    assert machine.kernsmith(*PENDING)["tuned"] == 1
    listed = machine.kernsmith("db", "list")
    assert (len(listed["winners"]), listed["models"], listed["stale"]) == (1, [], [])

    assert machine.kernsmith("run", "norm.json", "--device", "cpu")["tuned"] == 1
    assert [each["tuned"] for each in machine.kernsmith("db", "list")["models"]] == [1]


def test_a_submission_gets_every_job_in_order_of_time(machine):
    descriptor = leave_jobs(machine, "net", tiny=2, large=16384)
    daemon = machine.daemon("--device", "cpu", budget="1h")
    daemon.request("POST", "/v1/jobs", descriptor, 202)
    large, tiny = daemon.request("GET", "/v1/jobs")["jobs"]
    assert (large["operation"], tiny["operation"]) == ("large: sum", "tiny: sum")
    assert large["run_seconds"] > 50 * tiny["run_seconds"] > 0


def test_a_run_without_a_users_kernel_leaves_its_winner_alive(machine, source_dir):
    example = source_dir / "examples/kernels/distances"
    descriptor = (f"{example}.json", "--device", "cpu")
    machine.kernsmith("tune", *descriptor, "--kernel", f"{example}.kernel.json", "--budget", "1s")
    machine.kernsmith("run", *descriptor)
    listed = machine.kernsmith("db", "list")
    assert "user" in [winner["skeleton"] for winner in listed["winners"]]
    assert listed["stale"] == []
