"""Dequantisers of formats that nobody has seen are right, and fuse."""

import os

import pytest
from accuracy import assert_is_linear
from layouts import Layout

FIRST, LAST = map(int, os.environ.get("KERNSMITH_TEST_SEEDS", "0:60").split(":"))
QUICK = 2


@pytest.mark.parametrize(
    "seed",
    [pytest.param(k, marks=() if k < QUICK else pytest.mark.slow) for k in range(FIRST, LAST)],
)
def test_a_random_layout(compile_layer, seed):
    layout = Layout(seed)
    layer = compile_layer(layout.linear)
    assert_is_linear(layer, [layout.stored], layout.weight, layout.dtype, rows=[layout.rows])
    layer.assert_one_kernel_a_graph()
