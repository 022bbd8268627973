"""A user's kernel as a PyTorch op. It adds 2 where its descriptor adds 1, to show that it ran."""

import itertools

import kernsmith
import pytest
import torch
from own_kernels import AFFINE, MARKED, RIGHT, write_kernel
from torch.testing import assert_close

NUMBERS = itertools.count()


@pytest.fixture
def define(backend, tmp_path):
    def define_op(body=MARKED, descriptor=AFFINE, **keys):
        kernel = write_kernel(tmp_path, backend.device, body, **keys)
        options = {key: backend.options[key] for key in ("db", "simulate")}
        name = f"own::op{next(NUMBERS)}"
        return kernsmith.custom_op(name, descriptor, kernels=[kernel], **options)

    return define_op


def numbers(*shape):
    return torch.randint(100, shape, dtype=torch.int32)


def test_it_runs_in_eager_and_under_other_backends(define):
    op = define()
    compiled = torch.compile(
        lambda x: op(x + 1) - 5, backend="aot_eager", fullgraph=True, dynamic=True
    )
    for x in (numbers(10), numbers(33), numbers(40)[::2]):
        assert_close(op(x), 3 * x + 2)
        assert_close(compiled(x), 3 * x)
    torch.library.opcheck(op, (numbers(10),))


@pytest.mark.slow
def test_it_runs_under_inductor(define):
    op, x = define(), numbers(10)
    assert_close(torch.compile(lambda x: op(x + 1) - 5, fullgraph=True)(x), 3 * x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_it_joins_our_plan(backend, define, dynamic):
    op = define(guards=["n % 2 == 0"])

    def function(x):
        sums = x.cumsum(1, dtype=torch.int32)
        first = op((sums + 1).flatten())
        return op(first), first.view_as(x) - sums, op(x.flatten())

    compiled, seen = backend.compile_watched(function, dynamic)
    for x, added in [(numbers(4, 5), 2), (numbers(3, 7), 1), (numbers(6, 9), 2)]:
        sums = x.cumsum(1, dtype=torch.int32)
        first = 3 * (sums + 1).flatten() + added
        expected = (3 * first + added, first.view_as(x) - sums, 3 * x.flatten() + added)
        assert_close(compiled(x), expected)
    assert seen.fallbacks == []
    # The scan runs once, and no operand or result is copied.
    assert [kernel.skeleton for kernel in seen.kernels[:5]] == ["scan", *["user"] * 3, "map"]


def test_a_winner_serves_the_op_within_our_plan(backend, define, tmp_path):
    body = f"for (int k = 0; k < DELAY; ++k) static_cast<volatile int*>(y)[i] = k; {RIGHT}"
    op = define(body, parameters={"DELAY": [200, 0]})
    (kernel,) = tmp_path.glob("*.kernel.json")
    options = {"device": backend.device, "db": backend.options["db"], "budget": "10m"}
    kernsmith.tune(AFFINE, kernels=[kernel], **options)
    (own,) = backend.explain(lambda x: op(x.flatten()), numbers(64, 60)).kernels
    assert (own.config, own.tuned) == ("DELAY=0", True)


def test_it_may_update_an_input_and_take_a_dim(backend, define):
    descriptor = {
        "version": 1,
        "dims": AFFINE["dims"] | {"step": {"min": 0, "max": 9}},
        "inputs": [
            {"name": "x", "dtype": "int32", "shape": ["2 * n + 1"]},
            {"name": "y", "dtype": "int32", "shape": ["n"], "updated": True},
        ],
        "outputs": [{"name": "z", "dtype": "int32", "shape": ["n"]}],
    }
    op = define(
        "z[i] = y[i] += step * x[2 * i + 1];",
        descriptor,
        signature="const int* x, int* y, int* z, long long n, int step",
        arguments=["x", "y", "z", {"int64": "n"}, {"int32": "step"}],
    )
    compiled = backend.compile(lambda x, y: op(x, y, 4) + 1, dynamic=True, fallback=True)
    x, y = numbers(11), numbers(5)
    expected = y + 4 * x[1::2]
    assert_close(compiled(x, y), expected + 1)
    assert_close(y, expected)
