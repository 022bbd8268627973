"""`python -m kernsmith.fleet`, on a real Ray cluster that never leaves loopback."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

# Even with statistics and dashboard off, Ray's API server asks the clouds' metadata addresses where
# it runs, and reports that statistics are off. So it is never started. A node that thinks it has a
# TPU would ask a metadata address too.
CLUSTER = """
import contextlib, socket, sys, time
from unittest.mock import patch
from ray._private import services
from ray._private.node import Node
from ray.cluster_utils import Cluster

def patiently(*arguments, get_node=services.get_node):  # Ray's own 30 s suit no loaded machine.
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        with contextlib.suppress(RuntimeError):
            return get_node(*arguments)
        time.sleep(1)
    raise TimeoutError("the node did not start")

def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]

# Nor do the 15 s that a node gives its agents to choose their ports.
agents = ["metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent"]
ports = {f"{agent}_port": free_port() for agent in agents}

def no_api_server(node, **_):
    node._webui_url = None
    with open(f"{node._session_dir}/dashboard_agent_listen_port_{node._node_id}", "w") as port:
        port.write("-1")  # This one is waited for even if it is given.

services.get_node = patiently
cluster = Cluster()
with patch.object(Node, "start_api_server", no_api_server):
    cluster.add_node(num_cpus=2, resources={"TPU": 0}, include_dashboard=False, no_monitor=True,
                     include_log_monitor=False, **ports)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def environment(build_dir):
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ks", ignore_cleanup_errors=True) as home:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        yield inherited | {
            "HOME": home,
            "TMPDIR": home,
            "PYTHONPATH": str(build_dir / "python"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps it to loopback.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_agent_register_timeout_ms": "300000",
            "RAY_worker_register_timeout_seconds": "300",
            "RAY_health_check_failure_threshold": "100",
            "no_proxy": "*",
        }


@contextmanager
def started(*arguments, env, **options):
    command = [sys.executable, *map(str, arguments)]
    options |= {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, env=env, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def task_that_is_tuning(folder):
    """The Ray worker whose `kernsmith tune` has its database in the folder."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().decode(errors="replace").split("\0")
            if "--pending" in words and any(folder in w and w.endswith("job.db") for w in words):
                return int((process / "stat").read_text().rpartition(")")[2].split()[1])
    return None


@pytest.mark.slow
def test_jobs_are_spread_and_survive_a_killed_task(fresh, affine, tuning, environment):
    runs = [["run", fresh.save(affine), "--device", device] for device in ("cpu", "sim")]
    one_thread = {"env": {"OMP_NUM_THREADS": "1"}}
    for run in runs:
        assert fresh.json(*run, **one_thread)["tuned"] == 0
    fresh.merge(tuning | {"winners": []})  # Its job is for a device that no node has.

    with started("-c", CLUSTER, env=environment, stdin=subprocess.PIPE) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        arguments = ["--address", address, "--db", fresh.db, "--budget", "2s", "--json"]
        with started("-m", "kernsmith.fleet", *arguments, env=environment) as fleet:
            while not (task := task_that_is_tuning(environment["TMPDIR"])):
                assert fleet.poll() is None
                time.sleep(0.1)
            os.kill(task, signal.SIGKILL)
            jobs = json.loads(fleet.communicate(timeout=600)[0])["jobs"]
        cluster.communicate(timeout=600)

    assert fleet.returncode == 1
    assert sorted((job["attempts"], job["error"]) for job in jobs) == [
        (0, "no node has its device"),
        (1, None),
        (2, None),
    ]
    totals = fresh.json("db", "list")["totals"]
    assert (totals["winners"], totals["jobs"]) == (2, 1)
    assert totals["measurements"] >= 2
    for run in runs:
        report = fresh.json(*run, "--check", **one_thread)
        assert (report["tuned"], report["check"]) == (1, "passed")


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [
        ([], 0, "0 of 0"),
        (["--budget", "soon"], 2, "--budget"),
        (["--db", "missing.db"], 2, "no such store"),
    ],
)
def test_what_needs_no_cluster(fresh, tuning, environment, arguments, status, phrase):
    fresh.merge(tuning | {"jobs": []})
    command = [sys.executable, "-m", "kernsmith.fleet", "--db", fresh.db, *arguments]
    result = subprocess.run(command, cwd=fresh.folder, env=environment, capture_output=True)
    assert result.returncode == status
    assert phrase in (result.stdout + result.stderr).decode()
