"""The daemon's HTTP API, and `kernsmith tune --server`."""

import contextlib
import os
import resource
import select
import stat
import subprocess

import pytest

TOKEN = {"KERNSMITH_TOKEN": "a-token-for-the-tests"}
BEARER = {"Authorization": "Bearer a-token-for-the-tests"}


def tcp_daemon(machine, *arguments, **options):
    return machine.daemon("--listen", "127.0.0.1:0", *arguments, env=TOKEN, **options)


def exchange_bytes(daemon, sent):
    with daemon.connect() as connection:
        connection.sendall(sent)
        return connection.makefile("rb").read().decode()


def test_jobs_are_submitted_watched_and_cancelled(machine, device):
    daemon = machine.daemon("--device", device)
    health = daemon.request("GET", "/v1/health")
    assert (health["status"], len(health["devices"])) == ("ok", 1)

    def submit(query):
        (job,) = daemon.request("POST", f"/v1/jobs?{query}", machine.descriptor, 202)["jobs"]
        return job

    long = submit("budget=3600&dim.rows=3")
    assert (long["name"], long["bucket"], long["indices"]) == ("norm", "4", [0])
    place = f"/v1/jobs/{long['id']}"
    machine.wait_for(lambda: daemon.request("GET", place).get("progress", {}).get("timed"))
    short = submit("budget=0.001")
    states = {job["id"]: job["state"] for job in daemon.request("GET", "/v1/jobs")["jobs"]}
    assert states == {long["id"]: "running", short["id"]: "waiting"}

    assert daemon.request("DELETE", place)["state"] == "cancelled"
    daemon.request("GET", place, status=404)
    daemon.logs(f"{long['id']} .* cancelled")
    daemon.logs(f"{short['id']} .* tuned")
    assert daemon.request("GET", f"/v1/jobs/{short['id']}")["state"] == "done"
    assert submit("") | {"state": "done"} == submit("budget=1")
    (winner,) = daemon.request("GET", f"/v1/winners/{short['id']}")["winners"]
    assert winner["kernel"] == short["kernel"]
    daemon.request("GET", f"/v1/winners/{long['id']}", status=404)

    metrics = daemon.metrics()
    label = f'device="{health["devices"][0]["name"]}"'
    assert metrics[f'attempts_total{{{label},result="cancelled"}}'] == 1
    assert metrics[f'attempts_total{{{label},result="tuned"}}'] == 1
    assert metrics[f'candidates_total{{{label},outcome="timed"}}'] >= 2
    assert (metrics["winners"], metrics['jobs{state="waiting"}']) == (1, 0)


def test_tune_on_a_server_stores_the_winners_here(new_machine, device):
    server, here = new_machine(), new_machine()
    daemon = tcp_daemon(server, budget="1h")
    url = "http://{}:{}".format(*daemon.tcp)
    tune = ["tune", "norm.json", "--device", device, "--dim", "rows=20", "--budget", "300ms"]
    wrong = {"KERNSMITH_TOKEN": "not-the-token-at-all"}
    assert "KERNSMITH_TOKEN" in here.kernsmith(*tune, "--server", url, env=wrong, status=1)["error"]

    report = here.kernsmith(*tune, "--server", url, env=TOKEN)
    assert report["estimated"] == (device == "sim")
    assert report["programs"][0]["kernels"][0]["best"]["seconds"] > 0
    winners = "SELECT kernel, bucket, device, config, sizes FROM winners"
    assert here.sql(winners) == server.sql(winners)
    assert here.sql("SELECT * FROM binaries") == []
    run = here.kernsmith("run", "norm.json", "--device", device, "--dim", "rows=20", "--check")
    assert (run["tuned"], run["check"]) == (1, "passed")

    assert "best" in here.run("kernsmith", *tune, "--server", f"unix:{daemon.socket}")
    assert daemon.log.count(" started: ") == 1

    here.sql("DELETE FROM winners")
    here.sql("UPDATE measurements SET outcome = 'wrong'")
    report = here.kernsmith(*tune, "--server", url, env=TOKEN, status=1)
    assert "wrong" in report["programs"][0]["kernels"][0]["error"]
    assert here.sql(winners) == []


def test_tune_on_a_server_says_what_went_wrong(machine):
    tune = ["tune", "norm.json", "--server"]
    assert "cannot reach" in machine.run("kernsmith", *tune, "unix:missing.sock", status=1)
    assert "HOST:PORT" in machine.run("kernsmith", *tune, "localhost", status=2)

    daemon = machine.daemon("--device", "cpu")
    tune.append(f"unix:{daemon.socket}")
    assert "does not tune on sim" in machine.run("kernsmith", *tune, "--device", "sim", status=2)
    client = machine.start("kernsmith", *tune, "--budget", "1h", stdout=subprocess.PIPE)
    daemon.request("DELETE", "/v1/jobs/" + daemon.logs(r"job (\w+) .* started")[1])
    assert "cancelled" in client.stdout.read()
    assert client.wait() == 1


def test_tcp_needs_the_token_on_every_route(machine):
    daemon = tcp_daemon(machine)
    right = BEARER["Authorization"]
    for wrong in (None, "", "Bearer ", right[:-1], right + "x", right[:-1] + "x", right * 2):
        headers = {} if wrong is None else {"Authorization": wrong}
        for method, target in [("POST", "/v1/jobs"), ("GET", "/v1/health"), ("GET", "/metrics")]:
            daemon.request(method, target, machine.descriptor, 401, tcp=True, headers=headers)
    assert daemon.request("GET", "/v1/jobs", tcp=True, headers=BEARER) == {"jobs": []}


def test_bad_requests_are_refused_and_change_nothing(machine):
    daemon = machine.daemon()
    good = machine.descriptor
    unknown_op = good | {"ops": [{"out": "y", "op": "system", "in": ["x"]}]}
    for target, body, status, phrase in [
        ("/v1/jobs", "", 400, ""),
        ("/v1/jobs", b"\xff{", 400, ""),
        ("/v1/jobs", "[" * 100_000, 400, ""),
        ("/v1/jobs", unknown_op, 400, "ops[0]"),
        ("/v1/jobs", good | {"source": "int main() {}"}, 400, "source"),
        ("/v1/jobs?budget=nan", good, 400, "budget"),
        ("/v1/jobs?budget=1e9", good, 400, "3600"),
        ("/v1/jobs?budget=1&budget=2", good, 400, "twice"),
        ("/v1/jobs?device=%", good, 400, "hexadecimal"),
        ("/v1/jobs?device=tpu", good, 400, "unknown device 'tpu'"),
        ("/v1/jobs?dim.rows=0", good, 400, "rows"),
        ("/v1/jobs?dim.columns=1", good, 400, "columns"),
        ("/v1/jobs?colour=red", good, 400, "colour"),
        ("/v1/jobs?dim.rows=1000000", good, 413, "512000000 elements"),
        ("/v1/jobs", " " * (5 << 20), 413, "4194304 bytes"),
        ("/v1/jobs", iter([b" " * (1 << 20)] * 5), 413, "4194304 bytes"),
        ("/v1/health", good, 405, "GET"),
        ("/v2/jobs", good, 404, "/v2/jobs"),
    ]:
        assert phrase in daemon.request("POST", target, body, status)["error"]

    assert exchange_bytes(daemon, b"\x16\x03 hello\r\n\r\n").startswith("HTTP/1.1 400")
    padded = b"GET /metrics HTTP/1.1\r\nPadding: " + b"x" * 20_000 + b"\r\n\r\n"
    assert exchange_bytes(daemon, padded).startswith("HTTP/1.1 431")
    with daemon.connect() as silent:
        silent.sendall(
            b"POST /v1/jobs HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
        )
        assert silent.recv(12) == b"HTTP/1.1 100"
        assert daemon.request("GET", "/v1/jobs") == {"jobs": []}


def test_a_full_queue_takes_no_more(machine):
    machine.leave_job("sim")
    machine.sql(
        """WITH RECURSIVE n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n WHERE k < 4095)
           INSERT INTO jobs (kernel, bucket, device, threads, descriptor, dims, device_name, label,
                             uses, attempts, error, leased_until)
           SELECT k, bucket, device, 0, descriptor, dims, device_name, '', 0, 0, '', 0
           FROM n, jobs"""
    )
    daemon = machine.daemon("--device", "cpu")
    assert "4096" in daemon.request("POST", "/v1/jobs", machine.descriptor, 429)["error"]


def test_the_socket_is_private_and_has_one_daemon(new_machine):
    machine = new_machine("a-path-that-is-too-long-for-a-socket-address" * 3)
    daemon = machine.daemon()
    assert daemon.socket == f"{machine.db}.sock"
    assert stat.S_IMODE(os.stat(daemon.socket).st_mode) == 0o600
    assert daemon.tcp is None
    assert "another daemon" in machine.run("kernsmithd", status=1)
    assert daemon.request("GET", "/v1/health")["status"] == "ok"


@pytest.mark.parametrize(
    ("arguments", "env", "status", "phrase"),
    [
        ("--listen 127.0.0.1:0", {}, 2, "KERNSMITH_TOKEN"),
        ("--listen 127.0.0.1:0", {"KERNSMITH_TOKEN": "short"}, 2, "16 characters"),
        ("--listen 8080", TOKEN, 2, "HOST:PORT"),
        ("--budget soon", {}, 2, "--budget"),
        ("--device tpu", {}, 2, "unknown device"),
        ("--colour", {}, 2, "--colour"),
        ("--db /dev/null/k.db", {}, 1, "cannot tune into"),
        ("--socket norm.json", {}, 1, "cannot listen on norm.json"),
    ],
)
def test_the_daemon_refuses_to_start(machine, arguments, env, status, phrase):
    assert phrase in machine.run("kernsmithd", *arguments.split(), env=env, status=status)
    assert (machine.folder / "norm.json").is_file()


def test_idle_clients_make_room(machine):
    daemon = machine.daemon("--device", "cpu")
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(daemon.connect()) for _ in range(200)]
        assert daemon.request("GET", "/v1/health")["status"] == "ok"
        # Had it waited for their time to run out, all of the first 128 would be closed.
        closed, _, _ = select.select(idle, [], [], 0)
        assert idle[0] in closed
        assert len(closed) < 100


def test_health_says_whether_a_job_can_be_stored(machine):
    daemon = machine.daemon("--device", "cpu")
    before = machine.db.read_bytes()
    daemon.request("GET", "/v1/health")
    assert machine.db.read_bytes() == before

    # As on a full disk, no file can grow.
    pid, (_, most) = daemon.process.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit in (4096, len(before)):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, most))
        assert "no job can be stored" in daemon.request("GET", "/v1/health", status=503)["error"]
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (most, most))
    daemon.request("GET", "/v1/health")
