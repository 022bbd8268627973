"""A layer whose constant is repacked, through each verb and from Python, against gguf's values."""

import json
import pickle
import weakref

import gguf
import numpy as np
import pytest
import safetensors.numpy
from kernsmith import compile, load, tune

N, BLOCKS = 48, 4


@pytest.fixture
def layer(kernsmith, source_dir):
    descriptor = json.loads((source_dir / "examples/layers/q4_0.json").read_text())
    descriptor["dims"] = {}
    x, weight = descriptor["inputs"]
    x["shape"] = [1, 32 * BLOCKS]
    weight.update(shape=[N, BLOCKS, 18], constant=True)
    next(op for op in descriptor["ops"] if op["op"] == "reshape")["shape"] = [N, 32 * BLOCKS]
    return kernsmith.folder / kernsmith.save(descriptor)


@pytest.fixture
def values(rng):
    """An input, the stored weights, and the result."""
    kind = gguf.GGMLQuantizationType.Q4_0
    stored = gguf.quantize(rng.standard_normal((N, 32 * BLOCKS), np.float32), kind)
    x = rng.standard_normal((1, 32 * BLOCKS), np.float32)
    return x, stored.reshape(N, BLOCKS, 18), x @ gguf.dequantize(stored, kind).T


def assert_close(y, expected):
    np.testing.assert_allclose(y, expected, atol=1e-4)


def test_explain_lists_the_repacking_and_emit_the_kernel(kernsmith, layer, device):
    report = kernsmith.json("explain", layer, "--device", device)
    assert {x["name"] for step in report["repacking"] for x in step["reads"]} == {"weight"}
    assert sum(step["packed_bytes"] for step in report["repacking"]) >= N * BLOCKS * 18
    [kernel] = report["kernels"]
    assert {x["name"] for x in kernel["reads"]} == {"x", "packed(weight)"}
    assert ("counters" in kernel) == (device != "cpu")
    assert "Repacked once" in kernsmith("explain", layer, "--device", device).stdout
    assert len(kernsmith.json("emit", layer, "--device", device)["kernels"]) == 1


def test_it_runs_and_ships_without_its_weights(kernsmith, layer, values, device):
    x, weight, expected = values
    kernsmith("run", layer, "--check", "--device", device)
    kernsmith("export", layer, "--arch", device, "--output", "layer.ksb")
    safetensors.numpy.save_file({"x": x, "weight": weight}, kernsmith.folder / "in.safetensors")
    files = ["--input=x=in.safetensors", "--input=weight=in.safetensors", "--output=y=y.npy"]
    kernsmith("run", "layer.ksb", *files, "--check", "--device", device)
    assert_close(np.load(kernsmith.folder / "y.npy"), expected)

    bundle = kernsmith.folder / "layer.ksb"
    assert_close(load(bundle, device, constants={"weight": weight})(x), expected)
    with pytest.raises(ValueError, match="constant 'weight' is missing"):
        load(bundle, device)


def test_its_packed_copy_survives_tuning_and_pickling(fresh, layer, values, device):
    x, stored, expected = values
    weight = stored.copy()
    weight.flags.writeable = False
    given = weakref.ref(weight)
    program = compile(layer, constants={"weight": weight}, device=device, db=fresh.db)
    del weight
    assert given() is None
    [kernel] = tune(program, budget=0.5)
    assert kernel.error == ""
    assert_close(program(x), expected)
    assert program.stats()["tuned"] == 1
    assert_close(pickle.loads(pickle.dumps(program))(x), expected)
