"""The examples through the command, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

FULL_SIZE = pytest.mark.slow


def unpack_program(unpack3, bits, shape):
    """unpack3.json, for fields of another width and another number of them."""
    ops = {op["out"]: op for op in unpack3["ops"]}
    unpack3["inputs"][0]["shape"] = [math.prod(shape) * bits // 8]
    ops["fields"]["shape"] = [*shape, bits]
    ops["exponents"]["start"] = bits - 1
    return unpack3


@pytest.mark.parametrize("shape", [(72, 131), pytest.param((4096, 4096), marks=FULL_SIZE)], ids=str)
@pytest.mark.parametrize("bits", range(1, 9))
def test_unpack(kernsmith, example, device, rng, bits, shape):
    packed = rng.integers(0, 256, math.prod(shape) * bits // 8, np.uint8)
    fields = np.unpackbits(packed, bitorder="little").reshape(*shape, bits)
    expected = np.packbits(fields, axis=-1, bitorder="big")[..., 0] >> (8 - bits)

    program = unpack_program(example("unpack3"), bits, shape)
    values, report = kernsmith.run(program, {"packed": packed}, "values", device=device)
    assert_array_equal(values, expected, strict=True)
    assert report["kernels"] == 1


@pytest.mark.parametrize("groups", [1, 37, 1024, pytest.param(131072, marks=FULL_SIZE)])
def test_dequant4(kernsmith, example, device, rng, groups):
    packed = rng.integers(0, 256, (groups, 16, 4), np.uint8)
    scale = rng.normal(size=(groups, 1)).astype(np.float16)
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(groups, 128)
    expected = (codes.astype(np.float16) - np.float16(8)) * scale

    inputs = {"packed": packed, "scale": scale}
    weights, report = kernsmith.run(example("dequant4"), inputs, "weights", device=device)
    assert_array_equal(weights.view(np.uint16), expected.view(np.uint16), strict=True)
    assert (report["kernels"], report["dims"]) == (1, {"groups": groups})


def test_crop_serves_every_size_from_one_compilation(fresh, example, device, rng):
    compiles = []
    for batch, height, width in [(2, 224, 224), (1, 1, 1), (3, 37, 101), (2, 256, 256), (1, 5, 64)]:
        images = rng.integers(0, 256, (batch, 256, 256), np.uint8)
        inputs = {"images": images, "size": np.array([height, width])}
        scaled, report = fresh.run(example("crop"), inputs, "scaled", device=device)
        assert_array_equal(scaled, images[:, :height, :width] / np.float32(255), strict=True)
        compiles.append(report["compiles"])
    assert compiles[0] > 0
    assert compiles[1:] == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("batch", "size", "phrases"),
    [
        (1, [257, 8], ["height", "257", "256"]),
        (1, [8, 0], ["width", "256"]),
        (1, [-3, 8], ["height", "-3"]),
        (65, [8, 8], ["batch", "65", "64"]),
    ],
)
def test_crop_out_of_bounds_writes_nothing(kernsmith, example, tmp_path, batch, size, phrases):
    np.save(tmp_path / "images.npy", np.zeros((batch, 256, 256), np.uint8))
    np.save(tmp_path / "size.npy", np.array(size))
    inputs = ["--input", "images=images.npy", "--input", "size=size.npy"]
    program = kernsmith.save(example("crop"))
    kernsmith.refuses("run", program, *inputs, "--output", "scaled=out.npy", saying=phrases)
    assert not (tmp_path / "out.npy").exists()
