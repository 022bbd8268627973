"""Spreads a database's waiting jobs over a Ray cluster, and merges the winners back in.

Each job travels as a `kernsmith db export` file, and is done by `kernsmith tune --pending`.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from kernsmith import _core

__all__: list[str] = []

_Json = dict[str, Any]

_ATTEMPTS = 3


class _CommandError(Exception):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def _kernsmith(*arguments: str, given: _Json | None = None, alone: bool = False) -> _Json:
    """Runs the command. `alone` hides this machine's read-only bases from it."""
    result = subprocess.run(
        [os.path.join(os.path.dirname(_core.__file__), "kernsmith"), *arguments, "--json"],
        input=json.dumps(given) if given else "",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "KERNSMITH_BASE_DB": ""} if alone else None,
    )
    if result.returncode != 0:
        cause = (result.stderr or result.stdout).strip().removeprefix("kernsmith: ")
        raise _CommandError(cause or f"status {result.returncode}", max(result.returncode, 1))
    report: _Json = json.loads(result.stdout)
    return report


def _key(record: _Json) -> tuple[object, ...]:
    return tuple(record[field] for field in ("kernel", "bucket", "model", "threads"))


def _kind(job: _Json) -> str:
    """Ray chooses which of a node's GPUs a task sees."""
    device: str = job["device"]
    return "cuda" if device.startswith("cuda") else device


def _part_for(job: _Json, export: _Json) -> _Json:
    """One job, with the kernel's other winners, from which its search starts."""
    winners = [w for w in export["winners"] if w["kernel"] == job["kernel"]]
    return export | {
        "jobs": [job],
        "descriptors": {job["descriptor"]: export["descriptors"][job["descriptor"]]},
        "winners": [winner for winner in winners if _key(winner) != _key(job)],
    }


def _model_of(kind: str) -> str:
    """Runs on a node, and fails unless kernels do."""
    with tempfile.TemporaryDirectory(prefix="kernsmith-fleet-") as folder:
        report = _kernsmith("doctor", "--device", kind, f"--db={folder}/probe.db", alone=True)
    return str(report["devices"][0]["model"])


def _tune(part: _Json, budget: str) -> _Json:
    """Runs on a node."""
    (job,) = part["jobs"]
    with tempfile.TemporaryDirectory(prefix="kernsmith-fleet-") as folder:
        db = f"--db={folder}/job.db"
        _kernsmith("db", "import", "-", db, given=part, alone=True)
        _kernsmith(
            "tune", "--pending", "--device", _kind(job), f"--budget={budget}", db, alone=True
        )
        export = _kernsmith("db", "export", "--measurements", db, alone=True)
    export["winners"] = [winner for winner in export["winners"] if _key(winner) == _key(job)]
    if not export["winners"]:
        raise _CommandError("the node found no winner")
    return export


@dataclass
class _Slot:
    """Room on a node for one search at a time."""

    node: _Json
    kind: str
    model: str = ""

    def suits(self, job: _Json) -> bool:
        has_cores: bool = job["threads"] <= self.node["Resources"].get("CPU", 0)
        return has_cores and (_kind(job), job["model"]) == (self.kind, self.model)

    def start(self, function: Any, *arguments: object) -> Any:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # Anything else on a node's cores would disturb the timing of a CPU kernel.
        cores = self.node["Resources"].get("CPU", 0)
        task = ray.remote(function).options(
            num_cpus=cores if self.kind == "cpu" else min(cores, 1),
            num_gpus=int(self.kind == "cuda"),
            max_retries=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(self.node["NodeID"], soft=False),
        )
        return task.remote(*arguments)


def _find_slots(kinds: set[str]) -> Iterator[_Slot]:
    import ray

    probes = []
    for node in ray.nodes():  # type: ignore[no-untyped-call]
        cores, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        for kind in sorted(kinds):
            count = {"cpu": min(cores, 1), "cuda": gpus}.get(kind, cores)
            if node["Alive"] and count > 0:
                probes.append((node, kind, count, _Slot(node, kind).start(_model_of, kind)))
    for node, kind, count, probe in probes:
        try:
            model = ray.get(probe)
        except ray.exceptions.RayError as error:
            _say(f"{node['NodeManagerHostname']} cannot tune for {kind}: {_cause_of(error)}")
            continue
        yield from (_Slot(node, kind, model) for _ in range(count))


def _spread(export: _Json, budget: str, db: list[str]) -> list[_Json]:
    """Says what became of each job. A winner is merged as soon as it comes."""
    import ray

    waiting: list[_Json] = list(export["jobs"])  # In the queue's order.
    free = list(_find_slots({_kind(job) for job in waiting}))
    running: dict[Any, tuple[_Json, _Slot]] = {}
    attempts: Counter[object] = Counter()
    errors = {_key(job): "no node has its device" for job in waiting}
    while True:
        for job in list(waiting):
            if slot := next((slot for slot in free if slot.suits(job)), None):
                free.remove(slot)
                waiting.remove(job)
                attempts[_key(job)] += 1
                running[slot.start(_tune, _part_for(job, export), budget)] = job, slot
        if not running:
            break
        (task,), _ = ray.wait(list(running))
        job, slot = running.pop(task)
        try:
            (merged,) = _kernsmith("db", "import", "-", *db, given=ray.get(task))["files"]
        except ray.exceptions.RayError as error:
            errors[_key(job)] = _cause_of(error)
            _say(f"{_name_of(job)}: attempt {attempts[_key(job)]} failed: {_cause_of(error)}")
            if attempts[_key(job)] < _ATTEMPTS:
                waiting.insert(0, job)
        else:
            if merged["refused"]:
                errors[_key(job)] = "a search here has found the node's winner wrong"
            else:
                del errors[_key(job)]
                _say(f"{_name_of(job)}: tuned on {slot.node['NodeManagerHostname']}")
        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]
        free = [other for other in (*free, slot) if other.node["NodeID"] in alive]

    fields = ("name", "kernel", "bucket", "model", "threads")
    return [
        {field: job[field] for field in fields}
        | {"attempts": attempts[_key(job)], "error": errors.get(_key(job))}
        for job in export["jobs"]
    ]


def _name_of(job: _Json) -> str:
    return f"{job['name'] or '(unnamed)'} {job['kernel'][:8]} [{job['bucket']}] for {job['model']}"


def _cause_of(error: Exception) -> str:
    return str(getattr(error, "cause", None) or error)


def _say(text: str) -> None:
    """Names come from descriptors, and must not steer the terminal."""
    safe = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    print("".join(safe), file=sys.stderr)


def _run(options: argparse.Namespace) -> list[_Json]:
    db = [f"--db={options.db}"] if options.db else []
    export = _kernsmith("db", "export", "--jobs", *db)
    if "jobs" not in export:
        return []
    try:
        import ray
    except ImportError:
        raise _CommandError("the fleet needs Ray: pip install 'kernsmith[ray]'") from None
    try:
        # Given an address, Ray joins a cluster, and never starts one.
        ray.init(
            address=options.address or "auto", logging_level=logging.ERROR, log_to_driver=False
        )
    except (ConnectionError, ValueError) as error:
        raise _CommandError(f"cannot join a Ray cluster: {error}") from None
    try:
        return _spread(export, options.budget, db)
    finally:
        ray.shutdown()


def _main() -> int:
    parser = argparse.ArgumentParser(prog="python -m kernsmith.fleet", description=__doc__)
    parser.add_argument("--address", help="the cluster (default: $RAY_ADDRESS, else this node's)")
    parser.add_argument("--db", help="the store (default: $KERNSMITH_DB, else in ~/.cache)")
    parser.add_argument("--budget", default="10s", help="the time for each job (default: 10s)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    try:
        # On an empty store, this only checks the budget.
        with tempfile.TemporaryDirectory(prefix="kernsmith-fleet-") as folder:
            db = f"--db={folder}/empty.db"
            _kernsmith("tune", "--pending", "--device=cpu", f"--budget={options.budget}", db)
        with redirect_stdout(sys.stderr):  # Ray prints its news of dead workers there.
            jobs = _run(options)
    except _CommandError as error:
        if options.json:
            print(json.dumps({"error": str(error)}))
        _say(f"kernsmith.fleet: {error}")
        return error.status

    left = [job for job in jobs if job["error"]]
    for job in left:
        _say(f"{_name_of(job)} still waits: {job['error']}")
    summary = f"Tuned {len(jobs) - len(left)} of {len(jobs)} waiting jobs."
    print(json.dumps({"jobs": jobs}, indent=2) if options.json else summary)
    return 1 if left else 0


if __name__ == "__main__":
    sys.exit(_main())
