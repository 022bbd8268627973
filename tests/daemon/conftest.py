"""Real daemons and real clients, each test's on a database of its own."""

import contextlib
import http.client
import itertools
import json
import os
import re
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

DEADLINE = 600

NORM = {
    "version": 1,
    "name": "norm",
    "dims": {"rows": {"min": 1, "opt": 8, "max": 1 << 30}},
    "inputs": [{"name": "x", "dtype": "float32", "shape": ["rows", 512]}],
    "ops": [
        {"out": "total", "op": "sum", "in": ["x"], "dim": 1, "keepdim": True},
        {"out": "y", "op": "div", "in": ["x", "total"]},
    ],
    "outputs": ["y"],
}


def wait_for(condition):
    """The first value that `condition` gives that is true."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


class Daemon:
    def __init__(self, process, log_file):
        self.process = process
        self.log_file = log_file
        self.socket = self.logs(r"listening on unix:(.*), for")[1]
        tcp = re.search(r"listening on http://(.*):(\d+)", self.log)
        self.tcp = tcp and (tcp[1], int(tcp[2]))

    @property
    def log(self):
        return self.log_file.read_text()

    def logs(self, pattern):
        def look():
            has_ended = self.process.poll() is not None
            found = re.search(pattern, self.log)
            assert found or not has_ended, self.log
            return found

        return wait_for(look)

    def connect(self, tcp=False):
        if tcp:
            return socket.create_connection(self.tcp, DEADLINE)
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(DEADLINE)
        file = os.open(self.socket, os.O_PATH)  # Its own path may be too long for an address.
        connection.connect(f"/proc/self/fd/{file}")
        os.close(file)
        return connection

    def request(self, method, target, body=None, status=200, tcp=False, headers=None):
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = self.connect(tcp)
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status == status, text
        is_json = response.headers["Content-Type"] == "application/json"
        return json.loads(text) if is_json else text

    def metrics(self):
        lines = self.request("GET", "/metrics").splitlines()
        samples = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
        return {name.removeprefix("kernsmith_"): float(value) for name, value in samples}

    def workers(self):
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                head, tail = stat.read_text().rsplit(")", 1)
                if "(kernsmith-work" in head and int(tail.split()[1]) == self.process.pid:
                    found.append(int(stat.parent.name))
        return found


class Machine:
    """A folder, a database and the processes that use them."""

    wait_for = staticmethod(wait_for)

    def __init__(self, programs, folder):
        folder.mkdir()
        self.programs = programs
        self.folder = folder
        self.db = folder / "kernels.db"
        self.descriptor = json.loads(json.dumps(NORM))
        (folder / "norm.json").write_text(json.dumps(NORM))
        self.env = os.environ | {"KERNSMITH_DB": str(self.db), "TMPDIR": str(folder)}
        self.env.pop("KERNSMITH_TOKEN", None)
        self.processes = []

    def start(self, program, *arguments, env=None, **options):
        command = [self.programs / program, *map(str, arguments)]
        env = self.env | (env or {})
        process = subprocess.Popen(command, cwd=self.folder, env=env, text=True, **options)
        self.processes.append(process)
        return process

    def run(self, program, *arguments, status=0, env=None):
        """Its standard output, or its standard error if it is to fail without --json."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.start(program, *arguments, env=env, **pipes)
        out, errors = process.communicate(timeout=DEADLINE)
        assert process.returncode == status, out + errors
        if "--json" in arguments:
            return json.loads(out)
        return errors if status else out

    def kernsmith(self, *arguments, **options):
        return self.run("kernsmith", *arguments, "--json", **options)

    def daemon(self, *arguments, budget="500ms", patience="0", env=None):
        log_file = self.folder / f"daemon{len(self.processes)}.log"
        arguments += ("--budget", budget, "--patience", patience)
        with log_file.open("w") as log:
            return Daemon(self.start("kernsmithd", *arguments, env=env, stderr=log), log_file)

    def client(self, device):
        return self.start("daemon_client", "norm.json", device, stdout=subprocess.PIPE)

    def leave_job(self, device, *arguments):
        assert self.kernsmith("run", "norm.json", "--device", device, *arguments)["tuned"] == 0

    def sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.db, timeout=DEADLINE)) as database, database:
            return database.execute(statement, values).fetchall()


@pytest.fixture
def new_machine(build_dir, tmp_path):
    machines = []
    numbers = itertools.count()

    def make(name="m"):
        machines.append(Machine(build_dir / "bin", tmp_path / f"{name}{next(numbers)}"))
        return machines[-1]

    yield make
    for machine in machines:
        for process in machine.processes:
            process.kill()
            process.wait()
            if process.stdout:
                process.stdout.close()


@pytest.fixture
def machine(new_machine):
    return new_machine()


@pytest.fixture(params=["cpu", "sim"])
def device(request):
    return request.param
