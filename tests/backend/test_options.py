"""The backend's options, `explain` and `stats`."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import kernsmith
import pytest
import torch
from kernsmith.backend.options import read_options


def scaled_softmax(x):
    return (x * 3).softmax(-1)


def rows(db, table):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"options": {"tuning": "now"}},
            "'tuning'; the options are tune, fallback, simulate, budg",
        ),
        ({"options": {"tune": True}}, "not one of background, now, frozen"),
        ({"options": {"fallback": "no"}}, "'fallback' is 'no', not True or False"),
        ({"options": {"budget": -1}}, "budget"),
        ({"options": {"db": 3}}, "'db' is 3, not a path"),
        ({"mode": "fastest"}, "'fastest'; the modes are default"),
    ],
)
def test_a_bad_option_names_the_valid_ones(settings, message):
    with pytest.raises(Exception, match=message):
        torch.compile(scaled_softmax, backend="kernsmith", **settings)(torch.ones(3))


def test_without_fallback_each_handed_op_is_named(cpu):
    with pytest.raises(Exception, match=r"(?s)aten\.mode.*aten\.rand_like.*PyTorch's generator"):
        cpu.compile(lambda x: torch.rand_like(x.mode().values))(torch.ones(3))


def test_explain_lists_kernels_and_fallbacks(backend):
    def block(x, weight):
        return (x.relu() @ weight).softmax(-1)

    for _ in range(10):  # More than Dynamo's limit on recompiles.
        seen = backend.explain(block, torch.randn(9, 8), torch.randn(8, 9), fallback=True)
    assert [kernel.skeleton for kernel in seen.kernels] == ["map", "row"]
    assert [fallback.op for fallback in seen.fallbacks] == ["aten.mm.default"]
    assert "relu" in str(seen)
    assert "so PyTorch runs it" in str(seen)


def test_equal_layers_compile_once(backend, tmp_path):
    def tower(x, weight):
        for _ in range(5):
            x = (x @ weight).tanh()
        return x

    before = kernsmith.stats()
    backend.check(tower, torch.randn(9, 9), torch.randn(9, 9), fallback=True, db=tmp_path / "db")
    after = kernsmith.stats()
    assert (after["compiles"] - before["compiles"], after["launches"] - before["launches"]) == (
        1,
        5,
    )


def tower_of_nine(x, weight):
    for _ in range(9):
        x = (x @ weight).tanh()
    return x


def test_reduce_overhead_makes_a_call_one_program(backend):
    arguments = torch.randn(9, 9), torch.randn(9, 9) / 3
    assert read_options("reduce-overhead", None).reduce_overhead
    seen = backend.explain(tower_of_nine, *arguments, fallback=True, reduce_overhead=True)
    assert (len(seen.kernels), seen.fallbacks) == (9, [])
    compiled = backend.compile(tower_of_nine, fallback=True, reduce_overhead=True)
    # From the second call on, CUDA replays a graph. No result is overwritten by a later call.
    inputs = [torch.randn(9, 9) for _ in range(4)]
    results = [compiled(x, arguments[1]) for x in inputs]
    torch.testing.assert_close(results, [tower_of_nine(x, arguments[1]) for x in inputs])


@pytest.mark.parametrize(("limit", "compiled_kinds"), [({}, 10), ({"recompile_limit": 3}, 3)])
def test_dynamos_limit_on_recompiles_is_raised_unless_it_was_set(cpu, limit, compiled_kinds):
    def function(x, kind):
        return x + len(kind[0])

    compiled = torch.compile(function, backend="kernsmith", options=cpu.options)
    before = kernsmith.stats()["launches"]
    with torch._dynamo.config.patch(limit):
        for kind in "abcdefghij":
            compiled(torch.ones(4), kind)
    assert kernsmith.stats()["launches"] - before == compiled_kinds


def test_tuning_now_leaves_a_winner_that_later_programs_use(backend, tmp_path):
    x, db = torch.randn(16, 96), tmp_path / "db"
    assert not backend.explain(scaled_softmax, x, db=db, tune="frozen").kernels[0].tuned
    backend.check(scaled_softmax, x, db=db, tune="now", budget=1)
    before = kernsmith.stats()
    assert backend.explain(scaled_softmax, x, db=db, tune="frozen").kernels[0].tuned
    assert kernsmith.stats()["compiles"] == before["compiles"]


@pytest.mark.slow
def test_max_autotune_tunes_now(monkeypatch, tmp_path):
    monkeypatch.setenv("KERNSMITH_DB", str(tmp_path / "db"))
    torch.compile(torch.neg, backend="kernsmith", mode="max-autotune")(torch.ones(4))
    assert rows(tmp_path / "db", "winners") == 1


@pytest.mark.slow
def test_only_background_tuning_leaves_jobs(tmp_path):
    script = """
import sys, torch
for tune in ("background", "frozen"):
    options = {"tune": tune, "db": f"{sys.argv[1]}/{tune}"}
    torch.compile(lambda x: x + 1, backend="kernsmith", options=options)(torch.ones(4))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert [rows(tmp_path / tune, "jobs") for tune in ("background", "frozen")] == [1, 0]


@pytest.mark.slow
def test_the_example_generates_eagers_text(source_dir, db, monkeypatch):
    monkeypatch.setenv("KERNSMITH_DB", str(db))
    command = [sys.executable, source_dir / "examples/generate.py", "--tokens=8"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "OSError" in done.stderr:
        pytest.skip("the pretrained model cannot be downloaded")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'launches': 0" not in done.stdout


@torch.compiler.disable
def library_layer(x, weight):
    return x @ weight


def breaks_in_the_middle(x, weight):
    return library_layer(x.relu(), weight).tanh()


def breaks_at_once(x, weight):
    return library_layer(x, weight).tanh()


@pytest.mark.parametrize("function", [breaks_in_the_middle, breaks_at_once])
def test_a_graph_break_is_explained_and_refused(cpu, function):
    arguments = torch.randn(4, 8), torch.randn(8, 8)
    place = f"test_options.py:{function.__code__.co_firstlineno + 1}"
    for _ in range(2):
        seen = cpu.explain(function, *arguments, fallback=True)
        assert [fallback.op for fallback in seen.fallbacks] == ["aten.mm.default"]
        assert [place in each for each in seen.graph_breaks] == [True]
        assert "Graph breaks: 1" in str(seen)
        assert seen.kernels[-1].ops[0] == "tanh"
    with pytest.raises(NotImplementedError, match=rf"(?s)graph break.*{place}.*aten\.mm"):
        cpu.explain(function, *arguments)
    with pytest.raises(Exception, match=f"graph break.*{place}"):
        torch.compile(function, backend="kernsmith", options=cpu.options)(*arguments)
    # Another function's break is no reason to refuse this one.
    torch.compile(scaled_softmax, backend="kernsmith", options=cpu.options)(arguments[0])


def test_explain_lists_a_backward_pass_once(cpu):
    def step(x, weight):
        (x @ weight).tanh().sum().backward()

    seen = cpu.explain(step, torch.randn(9, 9), torch.randn(9, 9).requires_grad_(), fallback=True)
    assert [fallback.op for fallback in seen.fallbacks].count("aten.mm.default") == 2


def await_jobs(db):
    deadline = time.monotonic() + 600
    while not rows(db, "jobs") and time.monotonic() < deadline:
        time.sleep(0.05)


@pytest.mark.parametrize("room", [0, 4096], ids=["no context", "no memory"])
def test_tuning_now_on_a_full_card_goes_on_and_leaves_a_job(cpu, monkeypatch, tmp_path, room):
    x, db = torch.randn(16, 96), tmp_path / "db"
    cpu.check(scaled_softmax, x, simulate=True)  # This process has its card by now.
    monkeypatch.setenv("KERNSMITH_SIM_MEMORY", str(room))
    compiled = cpu.compile(scaled_softmax, simulate=True, db=db, tune="now")
    with pytest.warns(RuntimeWarning, match="cannot tune now"):
        cpu.check(scaled_softmax, x, compiled=compiled)
    await_jobs(db)
    assert (rows(db, "jobs"), rows(db, "winners")) == (1, 0)
