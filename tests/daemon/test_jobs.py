"""From a program's miss to its swap, through the real daemon."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest


def finish(client):
    report = json.loads(client.stdout.read().removeprefix("calling"))
    assert client.wait() == 0
    return report


def measured(machine, at_least):
    def rows():
        found = dict(machine.sql("SELECT config, outcome FROM measurements"))
        return len(found) >= at_least and found

    return machine.wait_for(rows)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def test_a_running_program_swaps_to_the_winner_of_its_own_job(machine, device):
    client = machine.client(device)
    assert client.stdout.readline() == "calling\n"
    machine.wait_for(lambda: machine.sql("SELECT * FROM jobs"))
    doctor = machine.kernsmith("doctor", "--device", device)
    assert (doctor["jobs"]["waiting"], doctor["daemon"]) == (1, None)
    assert "1 job waiting" in machine.run("kernsmith", "doctor", "--device", device)

    daemon = machine.daemon()
    assert os.getpriority(os.PRIO_PROCESS, daemon.process.pid) >= min(os.nice(0) + 10, 19)
    report = finish(client)
    assert report["untuned_calls"] > 0
    assert machine.sql("SELECT config FROM winners") == [(report["config"],)]
    assert (report["frozen_tuned"], report["frozen_repeats"]) == (0, True)
    assert report["config"] in daemon.logs(r"\(norm sum, div for sizes up to 8\) tuned .*")[0]

    later = machine.kernsmith("run", "norm.json", "--device", device, "--check")
    assert (later["tuned"], later["compiles"], later["check"]) == (1, 0, "passed")
    doctor = machine.kernsmith("doctor", "--device", device)
    assert (sum(doctor["jobs"].values()), doctor["daemon"]) == (0, f"unix:{daemon.socket}")


def test_sixteen_clients_and_two_daemons_tune_a_kernel_once(machine, device):
    clients = [machine.client(device) for _ in range(16)]
    clients[0].stdout.readline()  # The others ask before, during or after the search.
    daemons = [machine.daemon(), machine.daemon("--socket", "second.sock")]
    reports = [finish(client) for client in clients]
    assert reports[0]["untuned_calls"] > 0
    assert len({report["config"] for report in reports}) == 1
    assert machine.sql("SELECT * FROM jobs") == []
    assert sum(daemon.log.count(" started: ") for daemon in daemons) == 1


def test_a_killed_daemon_loses_neither_its_job_nor_a_measurement(machine, device):
    machine.leave_job(device)
    first = machine.daemon(budget="1h")
    measured(machine, 6)
    (worker,) = first.workers()
    first.process.kill()
    first.process.wait()
    machine.wait_for(lambda: not is_alive(worker))
    before = measured(machine, 6)
    assert machine.sql("SELECT attempts FROM jobs") == [(1,)]

    second = machine.daemon()
    resumed = second.logs(r"tuned .* (\d+) known from before")[1]
    assert "attempt 2" in second.log
    assert before.keys() <= measured(machine, 6).keys()
    if device == "sim":  # A CPU that was busy, and is not now, is measured afresh.
        assert int(resumed) >= len(before) - 3
    assert machine.kernsmith("run", "norm.json", "--device", device, "--check")["tuned"] == 1


def test_a_killed_worker_is_replaced_and_a_stopped_daemon_hands_back_its_job(machine, device):
    machine.leave_job(device)
    daemon = machine.daemon(budget="1h")
    measured(machine, 2)
    (worker,) = daemon.workers()
    os.kill(worker, signal.SIGKILL)
    before = measured(machine, 2)
    after = measured(machine, len(before) + 4)
    assert before.items() <= after.items()
    assert "crashed" not in after.values()

    daemon.process.terminate()
    assert daemon.process.wait() == 0
    assert "handed back" in daemon.log
    assert not Path(daemon.socket).exists()
    assert machine.sql("SELECT attempts, leased_until FROM jobs") == [(0, 0)]

    drained = machine.kernsmith("tune", "--pending", "--budget", "100ms")
    assert (drained["tuned"], sum(drained["left"].values())) == (1, 0)
    assert machine.kernsmith("run", "norm.json", "--device", device)["tuned"] == 1


def test_a_job_that_keeps_failing_is_set_aside_until_it_is_retried(machine):
    machine.leave_job("cpu")
    ((descriptor,),) = machine.sql("SELECT text FROM descriptors")
    machine.sql("UPDATE descriptors SET text = '{'")
    daemon = machine.daemon()
    for attempt in (1, 2):
        daemon.logs(rf"attempt {attempt}\n.* failed, and will be tried again")
        machine.sql("UPDATE jobs SET leased_until = 0 WHERE error != ''")  # The pause is over.
    daemon.logs("failed, and is set aside")
    assert daemon.metrics()['jobs{state="set_aside"}'] == 1
    assert daemon.metrics()['attempts_total{device="cpu",result="failed"}'] == 3
    daemon.process.terminate()
    daemon.process.wait()
    assert "--retry" in machine.run("kernsmith", "doctor", "--device", "cpu")

    pending = ["tune", "--pending", "--budget", "1ms"]
    assert machine.kernsmith(*pending)["left"]["set_aside"] == 1
    assert machine.kernsmith(*pending, "--retry", status=1)["jobs"][0]["kernel"]["error"]
    machine.sql("UPDATE descriptors SET text = ?", descriptor)
    assert machine.kernsmith(*pending, "--retry")["tuned"] == 1


def test_pending_takes_the_longest_running_first_and_only_its_devices_jobs(machine):
    machine.leave_job("cpu", "--dim", "rows=2")
    machine.leave_job("sim")
    machine.sql("UPDATE usage SET calls = 100 WHERE bucket = '2'")
    report = machine.kernsmith("tune", "--pending", "--budget", "1ms", "--device", "cpu")
    assert [job["bucket"] for job in report["jobs"]] == ["2", "8"]
    assert report["left"]["waiting"] == 1

    for usage in (["--pending", "norm.json"], ["norm.json", "--retry"], []):
        assert "--pending" in machine.run("kernsmith", "tune", *usage, status=2)


def test_pending_sets_a_damaged_job_aside(machine):
    machine.leave_job("cpu")
    machine.sql("UPDATE jobs SET dims = 'many'")
    machine.kernsmith("tune", "--pending", status=1)
    assert machine.sql("SELECT count(*) FROM jobs WHERE error != ''") == [(1,)]


def test_timing_is_put_off_while_other_work_keeps_the_cpu_busy(machine):
    machine.leave_job("cpu")
    spin = ["-c", "import os\nos.nice(19)\nwhile True: pass"]
    for _ in os.sched_getaffinity(0):
        machine.start(sys.executable, *spin)
    daemon = machine.daemon(patience="1h")
    daemon.logs("put off while the device is busy")
    (job,) = daemon.request("GET", "/v1/jobs")["jobs"]
    assert (job["state"], job["progress"]["timed"]) == ("running", 0)
    machine.wait_for(lambda: daemon.metrics()['timing_put_off{device="cpu"}'])
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    assert machine.sql("SELECT * FROM measurements") == []


def test_the_daemon_outlives_the_deletion_of_the_cache(machine):
    daemon = machine.daemon(budget="1ms")
    machine.db.unlink()
    Path(daemon.socket).unlink()
    daemon.logs(r"deleted\n.*listening")
    machine.leave_job("cpu")
    daemon.logs("tuned in")
    assert len(daemon.request("GET", "/v1/winners")["winners"]) == 1


# Too little for the tensors, and then enough for those but not for what a candidate adds.
@pytest.mark.parametrize("memory", [1000, 50_000])
def test_a_lack_of_memory_is_no_verdict(machine, memory):
    machine.leave_job("sim")
    pending = ("tune", "--pending", "--retry", "--budget", "100ms")
    report = machine.kernsmith(*pending, env={"KERNSMITH_SIM_MEMORY": str(memory)}, status=1)
    assert "no room" in report["jobs"][0]["kernel"]["error"]
    assert machine.sql("SELECT outcome FROM measurements") == []
    assert machine.sql("SELECT attempts FROM jobs") == [(0,)]
    assert machine.kernsmith(*pending)["tuned"] == 1
