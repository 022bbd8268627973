"""The names under which a compiled model's kernels are tuned."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
import torch


class Gate(torch.nn.Module):
    def forward(self, x):
        return x.softmax(-1) * x


class Gates(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([Gate(), Gate()])

    def forward(self, x):
        for layer in self.layers:
            x = torch.linalg.inv(layer(x))  # PyTorch runs it, so each layer is a region.
        return x


def test_kernels_are_named_after_their_model_module_and_ops(build_dir, tmp_path):
    db = tmp_path / "db"
    options = {"tune": "now", "budget": 0.1, "db": db}
    with torch.no_grad():
        torch.compile(Gates(), backend="kernsmith", options=options)(torch.randn(8, 8))
    command = [build_dir / "bin/kernsmith", "db", "list", "--json", "--db", db]
    listed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [model["name"] for model in listed["models"]] == ["Gates"]
    first = min(winner["operation"] for winner in listed["winners"])
    assert first.startswith("layers.0: ")
    assert first.endswith("softmax, mul")


@pytest.mark.slow
def test_each_call_counts_for_the_sizes_that_it_had(tmp_path):
    def doubled(x):
        return 2 * x

    def calls():
        with closing(sqlite3.connect(tmp_path / "db", timeout=600)) as connection:
            if not connection.execute(
                "SELECT 1 FROM sqlite_master WHERE name = 'usage'"
            ).fetchall():
                return {}
            query = "SELECT bucket, calls FROM usage WHERE model = 'doubled' AND calls > 0"
            return dict(connection.execute(query))

    options = {"db": tmp_path / "db"}
    compiled = torch.compile(doubled, backend="kernsmith", options=options, dynamic=True)
    for n in (100, 7, 120, 100, 5):
        compiled(torch.ones(n))
    deadline = time.monotonic() + 600
    while sum(calls().values()) < 5 and time.monotonic() < deadline:
        time.sleep(0.2)
    assert calls() == {"128": 3, "8": 2}
