"""The command on layers of a pretrained model, as llama.cpp quantises it."""

import sys

import gguf
import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def gguf_file(source_dir):
    sys.path.append(str(source_dir / "bench/peers"))
    from generation.files import gguf_file

    return gguf_file


@pytest.mark.parametrize(
    ("recipe", "kind"), [("Q4_0", "Q4_0"), ("Q4_0", "Q8_0"), ("Q4_K_M", "Q4_K"), ("Q4_K_M", "Q6_K")]
)
def test_a_layer_gives_ggufs_answer(kernsmith, example, gguf_file, rng, device, recipe, kind):
    path = gguf_file("135M", recipe)
    tensors = gguf.GGUFReader(path).tensors
    tensor = next(tensor for tensor in tensors if tensor.tensor_type.name == kind)
    matrix = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float64).T
    x = rng.normal(size=(1, len(matrix))).astype(np.float32)

    weight = f"--input=weight={path}:{tensor.name}"
    layer = example(f"layers/{kind.lower()}")
    y, _ = kernsmith.run(layer, {"x": x}, "y", weight, "--check", device=device)
    assert (np.abs(y - x @ matrix) <= 2e-5 * np.sqrt(x**2 @ matrix**2)).all()
