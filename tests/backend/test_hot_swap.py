"""A compiled function leaves a job, the real daemon does it, and the function swaps."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import kernsmith
import torch

DEADLINE = 600


def normalise(x):
    return x / x.square().sum(-1, keepdim=True).sqrt()


def rows(db, table):
    with closing(sqlite3.connect(db, timeout=DEADLINE)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@contextmanager
def running_daemon(build_dir, db):
    command = [build_dir / "bin/kernsmithd", "--db", db, "--budget", "500ms", "--patience", "0"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(db.parent)}) as daemon:
        try:
            yield daemon
        finally:
            daemon.kill()


def test_a_running_function_adopts_the_daemons_winner(backend, build_dir, tmp_path):
    x, db = torch.randn(16, 512), tmp_path / "kernels.db"
    start = kernsmith.stats()
    live = backend.compile(normalise, db=db)
    frozen = backend.compile(normalise, db=db, tune="frozen")
    first = frozen(x)

    def call_until(condition):
        deadline = time.monotonic() + DEADLINE
        while True:
            backend.check(normalise, torch.randn_like(x), compiled=live)
            assert torch.equal(frozen(x), first)
            if condition():
                return
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)

    call_until(lambda: rows(db, "jobs") == 1)
    untuned = kernsmith.stats()
    assert (untuned["kernels"], untuned["tuned"]) == (start["kernels"] + 2, start["tuned"])

    with running_daemon(build_dir, db) as daemon:
        call_until(lambda: kernsmith.stats()["tuned"] > start["tuned"] or daemon.poll() is not None)
        assert daemon.poll() is None
    assert (rows(db, "winners"), rows(db, "jobs")) == (1, 0)

    # Long enough for the background thread to look again, had it the frozen one in its care.
    later = time.monotonic() + 1
    call_until(lambda: time.monotonic() > later)
    # One of the two has swapped, in place, to a binary that the daemon stored.
    swapped = kernsmith.stats()
    changes = [swapped[name] - untuned[name] for name in ("tuned", "kernels", "compiles")]
    assert changes == [1, 0, 0]
