"""The kernels in examples/kernels against NumPy."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def run(kernsmith, source_dir):
    def run_example(name, device, inputs, output):
        stem = source_dir / "examples/kernels" / name
        descriptor = json.loads(stem.with_suffix(".json").read_text())
        arguments = ("--kernel", stem.with_suffix(".kernel.json"), "--check")
        result, report = kernsmith.run(descriptor, inputs, output, *arguments, device=device)
        assert not report["fallback"]
        return result

    return run_example


def test_brighten(run, rng):
    pixels = rng.integers(0, 256, 1028, np.uint8)
    expected = np.minimum(pixels.astype(int) + 40, 255)
    assert_array_equal(run("brighten", "sim", {"pixels": pixels}, "brighter"), expected)


def test_stencil(run, rng):
    x = rng.random((39, 53), np.float32)
    expected = (x[1:-1, :-2] + x[1:-1, 2:] + x[:-2, 1:-1] + x[2:, 1:-1]) / 4
    assert_allclose(run("stencil", "sim", {"x": x}, "y"), expected, rtol=1e-6)


def test_distances(run, rng):
    queries, points = rng.random((5, 64), np.float32), rng.random((64, 24), np.float32)
    got = run("distances", "cpu", {"queries": queries, "points": points}, "distances")
    assert_allclose(got, np.abs(queries[:, :, None] - points).sum(1), rtol=1e-5)


@pytest.mark.slow
def test_total(run, rng):
    x = rng.random(5001).astype(np.float16)
    assert_allclose(run("total", "sim", {"x": x}, "total"), x.sum(dtype=np.float64), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "device"),
    [("brighten", "sim"), ("stencil", "sim"), ("total", "sim"), ("distances", "cpu")],
)
def test_no_config_of_an_example_fails(fresh, source_dir, name, device):
    stem = source_dir / "examples/kernels" / name
    arguments = ("--kernel", stem.with_suffix(".kernel.json"), "--device", device, "--budget", "8s")
    (kernel,) = fresh.json("tune", stem.with_suffix(".json"), *arguments)["programs"][0]["kernels"]
    assert kernel["failures"] == []
