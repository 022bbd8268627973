"""The command on layers of a pretrained model, as llama.cpp quantises it."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_float16(path):
    """The weights and sizes. Quantising needs no tokenizer."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        array = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp's RoPE pairs neighbouring rows.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        stored = array.astype(np.float16) if array.ndim == 2 else array
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    """The file for each of llama.cpp's recipes."""
    folder = tmp_path_factory.mktemp("smollm2")
    write_float16(folder / "F16.gguf")
    files = {recipe: folder / f"{recipe}.gguf" for recipe in ("Q4_0", "Q4_K_M")}
    for recipe, path in files.items():
        quantize = Path(sys.executable).with_name("llama-quantize")
        subprocess.run([quantize, folder / "F16.gguf", path, recipe], check=True)
    return files


@pytest.mark.parametrize(
    ("recipe", "kind"), [("Q4_0", "Q4_0"), ("Q4_0", "Q8_0"), ("Q4_K_M", "Q4_K"), ("Q4_K_M", "Q6_K")]
)
def test_a_layer_gives_ggufs_answer(kernsmith, example, quantised, rng, device, recipe, kind):
    tensors = gguf.GGUFReader(quantised[recipe]).tensors
    tensor = next(tensor for tensor in tensors if tensor.tensor_type.name == kind)
    matrix = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float64).T
    x = rng.normal(size=(1, len(matrix))).astype(np.float32)

    weight = f"--input=weight={quantised[recipe]}:{tensor.name}"
    layer = example(f"layers/{kind.lower()}")
    y, _ = kernsmith.run(layer, {"x": x}, "y", weight, "--check", device=device)
    assert (np.abs(y - x @ matrix) <= 2e-5 * np.sqrt(x**2 @ matrix**2)).all()
