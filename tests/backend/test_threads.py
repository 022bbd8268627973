"""Compiled functions follow torch.set_num_threads, and tune with one worker."""

import contextlib
import threading
from pathlib import Path

import kernsmith
import pytest
import torch


@pytest.fixture
def other_thread_count():
    before = torch.get_num_threads()
    torch.set_num_threads(before + 1)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("other_thread_count")
def test_winners_are_found_after_set_num_threads(cpu, tmp_path):
    def scale(x):
        return x * 3

    for tune in ("now", "frozen"):
        before = kernsmith.stats()["tuned"]
        cpu.check(scale, torch.randn(64), tune=tune, budget=0.1, db=tmp_path / "k.db")
        assert kernsmith.stats()["tuned"] == before + 1


def test_regions_share_one_worker(backend, tmp_path, monkeypatch):
    children = Path(f"/proc/self/task/{threading.get_native_id()}/children")

    def workers():
        found = set()
        for pid in children.read_text().split():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().startswith("kernsmith-work"):
                    found.add(pid)
        return found

    seen, tune = [], kernsmith.tune

    def tune_and_look(*arguments, **options):
        kernels = tune(*arguments, **options | {"budget": 1e-9})  # So that none is cut short.
        seen.append(workers())
        return kernels

    def two_regions(x):
        return torch.linalg.det(x * 3 + 1) + 2

    monkeypatch.setattr(kernsmith, "tune", tune_and_look)
    options = {"tune": "now", "fallback": True, "db": tmp_path / "k.db"}
    backend.check(two_regions, torch.randn(8, 2, 2), **options)
    first, second = seen
    assert len(first) == 1
    assert (second, workers()) == (first, set())
