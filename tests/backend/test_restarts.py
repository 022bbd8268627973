"""A function that `aot_compile` has saved runs in a later process, which traces nothing."""

import re
import subprocess
import sys

import kernsmith
import pytest
import torch


@torch._dynamo.config.patch(enable_aot_compile=True)
def saved_and_loaded(backend, function, arguments, path):
    compiled = backend.compile(function, dynamic=None, fallback=True).aot_compile((arguments, {}))
    compiled.save_compiled_function(path)
    torch.compiler.reset()
    with open(path, "rb") as file:
        return torch.compiler.load_compiled_function(file)


def step(x, total):
    total += x.sum(0)
    return (x * 2).i0()[:, 1:] + torch.tensor([1.0, 2.0, 3.0])


def test_a_saved_function_keeps_its_updates_fallbacks_and_varying_sizes(backend, tmp_path):
    x = torch.randn(5, 4)
    torch._dynamo.mark_dynamic(x, 0)
    loaded = saved_and_loaded(backend, step, (x, torch.zeros(4)), tmp_path / "step")
    before, total = kernsmith.stats(), torch.randn(4)
    backend.check(step, torch.randn(7, 4), total, compiled=loaded)
    assert kernsmith.stats()["launches"] > before["launches"]

    x = torch.randn(5, 4)
    loaded(x, total)
    assert total._version > 0
    with pytest.raises(RuntimeError, match="overlaps another"):
        loaded(x, x[0])


def view_of_an_input(x):
    return x + 1, x[1:]


@pytest.mark.parametrize(
    ("needs_gradients", "reason"), [(True, "needs gradients"), (False, "returns a view")]
)
def test_what_cannot_be_saved_is_named(cpu, tmp_path, needs_gradients, reason):
    x = torch.ones(3, requires_grad=needs_gradients)
    with pytest.raises(Exception, match=f"cannot save a function that {reason}"):
        saved_and_loaded(cpu, view_of_an_input, (x,), tmp_path / "view")


@pytest.mark.slow
def test_the_manuals_recipe_traces_only_once(source_dir, db, tmp_path, monkeypatch):
    manual = (source_dir / "docs/pytorch.md").read_text()
    recipe = re.search(r"(?s)## Quick restarts.*?```python\n(.*?)```", manual)[1]
    script = f"""
import torch, transformers, kernsmith
config = transformers.GPT2Config(vocab_size=97, n_embd=32, n_layer=2, n_head=4)
model, ids = transformers.GPT2LMHeadModel(config).eval(), torch.randint(97, (1, 11))
{recipe}
torch.testing.assert_close(logits, model(ids).logits, rtol=1e-4, atol=1e-4)
from torch._dynamo.utils import counters
print(len(counters["stats"]) > 0, kernsmith.stats()["launches"] > 0)
"""
    monkeypatch.setenv("KERNSMITH_DB", str(db))
    (tmp_path / "serve.py").write_text(script)
    runs = [
        subprocess.run([sys.executable, "serve.py"], cwd=tmp_path, capture_output=True, text=True)
        for _ in range(2)
    ]
    assert [run.stdout.split() for run in runs] == [["True"] * 2, ["False", "True"]], runs
