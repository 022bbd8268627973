"""Holds a layer's results against the exact product."""

import torch

ROWS = (1, 3, 17, 64)


def assert_is_product(got, x, weight, rounding=None):
    """`rounding` is the coarsest dtype on the way. One wrong weight in a row is enough to fail."""
    x, weight = x.double(), weight.double()
    exact, typical = x @ weight.T, (x.square() @ weight.square().T).sqrt()
    step = max(torch.finfo(rounding or got.dtype).eps, 1e-5)
    assert got.shape == exact.shape
    excess = (got - exact).abs() / (step * (2 * typical + exact.abs()) + 1e-30)
    assert excess.max() <= 1


def assert_is_linear(layer, stored, weight, dtype, rows=ROWS, rounding=None):
    for count in rows:
        x = torch.randn(count, weight.shape[1], dtype=dtype)
        got = layer(x, *stored)
        assert got.dtype == dtype
        assert_is_product(got, x, weight, rounding)
