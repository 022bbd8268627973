"""The layers in examples/layers, against the gguf package and the other makers' formulas."""

import json
import subprocess

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from test_gguf import Type, blocks, write_gguf

# The places of the float16 scales in a block.
SCALES = {
    "Q4_0": [0],
    "Q5_0": [0],
    "Q8_0": [0],
    "IQ4_NL": [0],
    "Q4_K": [0, 2],
    "Q6_K": [208],
    "MXFP4": [],
}
# Rows and results. A program's kernels serve both.
SIZES = [(1, 40), (11, 72)]


@pytest.fixture
def run_layer(kernsmith, example, device):
    """Checks y = x @ matrix, where the layer may round each weight to x's dtype."""

    def run(name, sources, x, matrix, rounding):
        arguments = [f"--input={key}={source}" for key, source in sources.items()]
        layer = example(f"layers/{name}")
        y, _ = kernsmith.run(layer, {"x": x}, "y", *arguments, device=device)
        x, matrix = x.astype(np.float64), matrix.astype(np.float64)
        assert y.shape == (len(x), matrix.shape[1])
        assert (np.abs(y - x @ matrix) <= rounding * np.sqrt(x**2 @ matrix**2)).all()

    return run


@pytest.mark.parametrize("name", SCALES)
def test_gguf(run_layer, tmp_path, rng, name):
    for rows, n in SIZES:
        stored, kind = blocks(rng, Type[name], n, 3)
        fields = stored.reshape(n, 3, -1)
        for place in SCALES[name]:
            scales = rng.normal(0, 0.01, (n, 3, 1)).astype(np.float16)
            fields[..., place : place + 2] = scales.view(np.uint8)
        if name == "MXFP4":
            fields[..., 0] = rng.integers(120, 130, (n, 3))
        write_gguf(tmp_path / "m.gguf", {"blk.0.ffn_up.weight": (stored, kind)})
        matrix = gguf.dequantize(stored, kind).T
        x = rng.normal(size=(rows, len(matrix))).astype(np.float32)
        run_layer(name.lower(), {"weight": "m.gguf:blk.0.ffn_up.weight"}, x, matrix, 2e-5)


def pack(codes, order=range(8)):
    """Eight along the last axis to an int32, whose k-th nibble holds code order[k]."""
    eights = codes.reshape(len(codes), -1, 8).astype(np.uint32)
    return sum(eights[..., code] << (4 * k) for k, code in enumerate(order)).view(np.int32)


@pytest.mark.parametrize("name", ["gptq4", "gptq4_act_order", "awq4"])
def test_gptq_and_awq(run_layer, tmp_path, rng, name):
    for rows, n in SIZES:
        k, size = 384, 32 if name == "gptq4_act_order" else 128
        codes, zeros = rng.integers(0, 16, (k, n)), rng.integers(0, 16, (k // size, n))
        tensors = {"scales": rng.uniform(0.01, 0.1, zeros.shape).astype(np.float16)}
        group = np.arange(k, dtype=np.int32) // size
        if name == "awq4":
            order = [0, 2, 4, 6, 1, 3, 5, 7]
            tensors |= {"qweight": pack(codes, order), "qzeros": pack(zeros, order)}
        else:
            tensors |= {"qweight": pack(codes.T).T.copy(), "qzeros": pack((zeros - 1) % 16)}
        if name == "gptq4_act_order":
            group = tensors["g_idx"] = rng.permutation(group)
        safetensors.numpy.save_file(tensors, tmp_path / "m.safetensors")
        matrix = (codes - zeros[group]) * tensors["scales"][group].astype(np.float64)
        x = rng.normal(size=(rows, k)).astype(np.float16)
        run_layer(name, dict.fromkeys(tensors, "m.safetensors"), x, matrix, 4e-3)


def test_nf4(run_layer, tmp_path, rng):
    for rows, n in SIZES:
        codes = rng.integers(0, 16, n * 192, np.uint8)
        tensors = {
            "weight": (codes[::2] << 4 | codes[1::2])[:, None],
            "absmax": rng.uniform(0.01, 0.1, n * 3).astype(np.float32),
            "quant_map": np.sort(rng.uniform(-1, 1, 16)).astype(np.float32),
        }
        safetensors.numpy.save_file(tensors, tmp_path / "m.safetensors")
        matrix = (tensors["quant_map"][codes] * tensors["absmax"].repeat(64)).reshape(n, 192).T
        x = rng.normal(size=(rows, 192)).astype(ml_dtypes.bfloat16).astype(np.float32)
        run_layer("nf4", dict.fromkeys(tensors, "m.safetensors"), x, matrix, 3e-2)


def test_each_passes_a_check_on_generated_data(kernsmith, source_dir):
    for path in sorted(source_dir.glob("examples/layers/*.json")):
        sizes = [f"--dim={dim}=9" for dim in json.loads(path.read_text())["dims"]]
        kernsmith("run", path, "--check", "--device", "cpu", *sizes)


def test_a_tuned_layer_serves_the_next_process_and_other_stores(kernsmith, source_dir, device):
    layer = [source_dir / "examples/layers/q8_0.json", "--dim=n=64", "--dim=blocks=8"]
    layer.append(f"--device={device}")
    kernsmith("tune", *layer, "--budget=1s", "--db=first.db")
    kernsmith("db", "verify", "--db=first.db")
    kernsmith(
        "db",
        "import",
        "-",
        "--db=other.db",
        input=kernsmith("db", "export", "--db=first.db").stdout,
    )
    for db in "first.db", "other.db":
        [kernel] = kernsmith.json("explain", *layer, f"--db={db}")["kernels"]
        assert kernel["config_source"] == "tuned"


def test_the_demo_file_is_one_that_gguf_reads(source_dir, tmp_path):
    subprocess.run([source_dir / "scripts/write-demo-gguf.sh", tmp_path / "m.gguf"], check=True)
    [tensor] = gguf.GGUFReader(tmp_path / "m.gguf").tensors
    assert (tensor.name, tensor.tensor_type) == ("blk.0.attn_q.weight", Type.Q4_0)
    weights = gguf.dequantize(tensor.data[:64], Type.Q4_0)
    assert np.isfinite(weights).all()
    assert len(np.unique(weights, axis=0)) == 64
