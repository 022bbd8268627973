"""Who computes products and attention, and that ours give eager's results."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import torch
import torch.nn.functional as F
from kernsmith.backend import products

LOOSE = {"rtol": 1e-4, "atol": 1e-4}


def fields(packed, bits):
    shifts = torch.arange(0, 8 * packed.itemsize, bits, dtype=packed.dtype)
    return (packed[..., None] >> shifts & (1 << bits) - 1).flatten(-2)


def int4(packed, scale):
    return ((fields(packed, 4).to(scale.dtype) - 8) * scale).flatten(-2)


def nf4(packed, scale):
    return (torch.linspace(-1, 1, 16)[fields(packed, 4).long()] * scale).flatten(-2)


def int2_in_words(packed, scale):
    return (fields(packed.view(torch.int32), 2)[..., :32] * scale).flatten(-2)


def int3(packed, scale):
    bits = fields(packed[..., :12], 1).unflatten(-1, (32, 3))
    return ((bits << torch.arange(3)).sum(-1) * scale - 1).flatten(-2)


def int8(packed, scale):
    return (torch.cat([packed, ~packed], -1).view(torch.int8) * scale).flatten(-2)


def float8(packed, scale):
    codes = torch.cat([packed & 63, packed >> 2], -1).view(torch.float8_e4m3fn)
    return (codes.float() * scale).flatten(-2)


def nf4_in_stacked_halves(packed, scale):
    table = torch.linspace(-1, 1, 16)
    halves = [table[(packed >> 4).long()], table[(packed & 15).long()]]
    return (torch.stack(halves, -1).flatten(-2) * scale).flatten(-2)


def int4_in_slices(packed, scale):
    codes = packed.new_empty(*packed.shape[:-1], 32)
    codes[..., 0::2] = packed & 15
    codes[..., 1::2] = packed >> 4
    return (codes * scale).flatten(-2)


def int4_in_halves(packed, scale):
    codes = scale.new_zeros(*packed.shape[:-1], 32)
    codes[..., 16:] = packed & 15
    codes[..., :16] = packed >> 4
    return (codes * scale).flatten(-2)


def layer(decode):
    return lambda x, packed, scale, bias: F.linear(x, decode(packed, scale), bias).relu() + 1


def operands(*rows):
    packed = torch.randint(256, (24, 3, 16), dtype=torch.uint8)
    return torch.randn(*rows, 96), packed, torch.rand(24, 3, 1), torch.randn(24)


def run_watched(backend, function, *arguments, dynamic=False):
    compiled, seen = backend.compile_watched(function, dynamic)
    backend.check(function, *arguments, compiled=compiled, close=LOOSE)
    return [kernel.skeleton for kernel in seen.kernels], [each.op for each in seen.fallbacks]


OTHERS = [
    pytest.param(decode, marks=pytest.mark.slow)
    for decode in (
        nf4,
        nf4_in_stacked_halves,
        int4_in_slices,
        int4_in_halves,
        int2_in_words,
        int3,
        int8,
        float8,
    )
]


@pytest.mark.parametrize("decode", [int4, *OTHERS])
def test_a_low_bit_layer_is_one_kernel_of_ours(backend, decode):
    assert run_watched(backend, layer(decode), *operands(1, 2)) == (["product"], [])


@pytest.mark.slow
def test_low_bit_weights_that_are_expanded_over_batches(backend):
    def function(x, packed, scale, _):
        return F.linear(x.transpose(0, 1), int4(packed, scale))

    assert run_watched(backend, function, *operands(5, 3)) == (["product"], [])


@pytest.mark.slow
def test_a_low_bit_layer_serves_any_count_of_rows(backend):
    compiled, seen = backend.compile_watched(layer(int4), dynamic=None)
    for rows in (3, 5, 40):
        backend.check(layer(int4), *operands(rows), compiled=compiled, close=LOOSE)
    assert (len(seen.kernels), seen.fallbacks) == (2, [])


@pytest.mark.slow
def test_training_decodes_again_and_saves_no_matrix(cpu):
    def function(x, packed, scale, _):
        return F.linear(x, int4(packed, scale))

    compiled, seen = cpu.compile_watched(function)
    x, *rest = operands(2)
    x.requires_grad_()
    ours, eagers = (torch.autograd.grad(f(x, *rest).sum(), x) for f in (compiled, function))
    torch.testing.assert_close(ours, eagers, **LOOSE)
    assert ([kernel.skeleton for kernel in seen.kernels], seen.fallbacks) == (["product"] * 2, [])


def attend(query, key, value, mask=None):
    heads = F.scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, enable_gqa=True
    )
    return heads.transpose(1, 2).flatten(2)


def sequences(queries, **more):
    return [torch.randn(2, *sizes, 16, **more) for sizes in ((4, queries), (2, 21), (2, 21))]


@pytest.mark.skipif("AVX" not in torch.backends.cpu.get_cpu_capability(), reason="not measured")
@pytest.mark.parametrize(("queries", "handed"), [(1, []), (9, ["aten.mm.default"])])
def test_on_the_cpu_attention_and_few_rows_are_ours_by_default(cpu, queries, handed):
    def function(query, key, value, weight):
        return attend(query, key, value) @ weight.half().float()

    assert run_watched(cpu, function, *sequences(queries), torch.randn(64, 16))[1] == handed


def repeat_heads(x, times=2):
    batch, heads, *rest = x.shape
    return x[:, :, None].expand(batch, heads, times, *rest).reshape(batch, heads * times, *rest)


@pytest.mark.parametrize("dynamic", [False, pytest.param(None, marks=pytest.mark.slow)])
def test_attention_reads_repeated_heads_and_a_grown_cache_in_place(backend, dynamic):
    def decode(query, keys, values, new, mask):
        keys, values = torch.cat([keys, new], 2), torch.cat([values, -new], 2)
        heads = repeat_heads(keys), values.repeat_interleave(2, 1)
        return F.scaled_dot_product_attention(query, *heads, mask), keys, values

    compiled = backend.compile(decode, dynamic)
    for past in (21,) if dynamic is False else (21, 22, 23):
        cache = [torch.randn(2, 2, length, 16) for length in (past, past, 1)]
        arguments = torch.randn(2, 4, 1, 16), *cache, torch.rand(2, 4, 1, past + 1) < 0.8
        backend.check(decode, *arguments, compiled=compiled, close=LOOSE)
    *copies, last = backend.explain(decode, *arguments).kernels
    assert "4 batches of 2 queries" in last.shape
    assert {kernel.shape for kernel in copies} == {f"2 x 2 x {past + 1} x 16"}


@pytest.mark.slow
def test_heads_that_are_repeated_in_another_order_are_not_taken_for_groups(cpu):
    def tiled(query, key, value):
        return F.scaled_dot_product_attention(query, key.repeat(1, 2, 1, 1), repeat_heads(value))

    cpu.check(tiled, *sequences(1), close=LOOSE)


@pytest.mark.parametrize("queries", [1, pytest.param(21, marks=pytest.mark.slow)])
def test_without_fallback_attention_is_ours(backend, queries):
    mask = torch.rand(2, 1, queries, 21) < 0.7
    mask[1] = False  # Such queries give zeros.
    backend.check(attend, *sequences(queries), mask, close=LOOSE)


@pytest.mark.slow
@pytest.mark.parametrize("mask", [None, torch.arange(21) % 3 > 0], ids=["causal", "masked"])
def test_without_fallback_attention_is_ours_in_training(backend, mask):
    inputs, upstream = sequences(9, requires_grad=True), torch.randn(2, 9, 64)
    mask = None if mask is None else mask.to(upstream.device).expand(9, 21)
    ours, eagers = (
        torch.autograd.grad(function(*inputs, mask), inputs, upstream)
        for function in (backend.compile(attend), attend)
    )
    torch.testing.assert_close(ours, eagers, **LOOSE)


def dense(x, weight):
    return F.gelu(x @ weight)


def choices(db):
    with closing(sqlite3.connect(db)) as connection:
        query = "SELECT config FROM winners WHERE skeleton = 'choice'"
        return [config for (config,) in connection.execute(query)]


@pytest.mark.parametrize(
    ("is_low_bit", "our_seconds", "ours"),
    [(False, 0.5, True), (False, 1.0, False), (True, 1.0, True), (True, 2.0, False)],
)
def test_only_a_clear_win_changes_sides(cpu, monkeypatch, tmp_path, is_low_bit, our_seconds, ours):
    function, arguments = dense, (torch.randn(9, 8), torch.randn(8, 9))
    if is_low_bit:
        function, arguments = layer(int4), operands(2)
    monkeypatch.setattr(products, "race", lambda *_: [[our_seconds] * 15, [1.0] * 15])
    monkeypatch.setattr("kernsmith.backend.graph.tune_regions", lambda *_: None)
    for tune in ("now", "frozen"):
        seen = cpu.explain(function, *arguments, fallback=True, tune=tune, db=tmp_path / "db")
        assert (seen.fallbacks == []) == ours
        monkeypatch.setattr(products, "race", None)
    assert choices(tmp_path / "db") == [f"ours={ours:d}"]


@pytest.mark.slow
def test_sizes_that_vary_keep_the_default(cpu, tmp_path):
    options = {"fallback": True, "tune": "now", "budget": 0.2, "db": tmp_path / "db"}
    cpu.check(F.linear, torch.randn(3, 64), torch.randn(8, 64), dynamic=True, **options)
    assert not (tmp_path / "db").exists() or choices(tmp_path / "db") == []


@pytest.mark.slow
def test_a_race_is_stored_and_can_be_pinned_and_shared(cpu, build_dir, tmp_path):
    def function(x, packed, scale, bias, *heads):
        return layer(int4)(x, packed, scale, bias), attend(*heads)

    def command(*words, db):
        done = subprocess.run(
            [build_dir / "bin/kernsmith", *words, "--json", "--db", db],
            capture_output=True,
            check=True,
        )
        return json.loads(done.stdout)

    arguments, first, second = (*operands(3), *sequences(5)), tmp_path / "a", tmp_path / "b"
    state = torch.get_rng_state()
    options = {"fallback": True, "tune": "now", "budget": 1, "db": first}
    cpu.check(function, *arguments, close=LOOSE, **options)
    assert torch.equal(torch.get_rng_state(), state)
    assert len(choices(first)) == 2

    for winner in command("db", "list", db=first)["winners"]:
        if winner["skeleton"] == "choice":
            command("db", "pin", winner["kernel"], "--set", "ours=0", db=first)
    command("report", "--output", tmp_path / "page.html", db=first)
    command("db", "export", "--output", tmp_path / "winners.json", db=first)
    command("db", "import", tmp_path / "winners.json", db=second)
    torch.compiler.reset()
    cpu.options["db"] = second
    assert len(run_watched(cpu, function, *arguments)[1]) == 2


@pytest.mark.slow
def test_the_example_answers_its_question(source_dir, db, monkeypatch):
    monkeypatch.setenv("KERNSMITH_DB", str(db))
    question = "What is the capital of France?"
    command = [sys.executable, source_dir / "examples/quantize.py", question, "--tokens=12"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "OSError" in done.stderr:
        pytest.skip("the pretrained model cannot be downloaded")
    assert "Paris" in done.stdout, done.stdout + done.stderr
    assert "tokens a second" in done.stdout
