"""A pretrained model, exported, gives transformers' tokens with no PyTorch."""

import subprocess

import kernsmith
import numpy as np
import pytest
from agreement import assert_close
from safetensors.numpy import load_file
from tiny import MIXTURES, padded, prompt, tiny_model, write_gguf

pytestmark = pytest.mark.slow  # A bundle holds every variant of each kernel.


@pytest.fixture(scope="module", autouse=True)
def store(db):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNSMITH_DB", str(db))
        yield


@pytest.fixture(scope="module")
def theirs():
    return tiny_model(num_hidden_layers=2, max_position_embeddings=16, tie_word_embeddings=True)


@pytest.fixture(scope="module")
def path(theirs, tmp_path_factory):
    return write_gguf(theirs, tmp_path_factory.mktemp("llama") / "tiny.gguf")


def test_the_cpp_example_generates_from_it(load, path, theirs, device, build_dir, tmp_path):
    kernsmith.export(load(path, device=device), (), tmp_path)
    weights = load_file(tmp_path / "weights.safetensors")
    assert sum(weight.nbytes for weight in weights.values()) < path.stat().st_size

    ids = prompt(1, 5)
    expected = theirs.generate(ids, max_new_tokens=8, eos_token_id=None)[0, 5:].tolist()
    assert len(set(expected)) > 2
    command = [build_dir / "bin/example-generate", tmp_path, device, 8, *ids[0].tolist()]
    bare = {"KERNSMITH_CXX": "none", "KERNSMITH_NVRTC": "none", "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output(list(map(str, command)), env=bare)
    assert list(map(int, output.split())) == expected

    program = kernsmith.load(tmp_path, device)
    dims = {"batch": 1, "new": 5, "past": 0, "capacity": 8, "kept": 5}
    inputs = {name: np.ones(*layout) for name, layout in program.input_layouts(dims).items()}
    inputs |= {"input_ids": ids.numpy(), "position_ids": np.arange(5)[None]}
    assert_close(program(inputs, dims=dims), theirs(ids).logits.numpy())


def test_with_examples_it_takes_just_those(load, path, theirs, tmp_path):
    model = load(path)
    kernsmith.export(model, (), tmp_path, padded(1, 3))
    inputs = padded(3, 7)
    seen = inputs["attention_mask"].bool()
    assert_close(kernsmith.load(tmp_path, "cpu")(inputs)[seen], theirs(**inputs).logits[seen])

    kernsmith.export(model, (prompt(1, 3),), tmp_path)
    assert_close(kernsmith.load(tmp_path, "cpu")(prompt(2, 5)), theirs(prompt(2, 5)).logits)
    with pytest.raises(TypeError, match="takes only input_ids"):
        kernsmith.export(model, (prompt(1, 3),), tmp_path, {"labels": prompt(1, 3)})


def test_experts_that_were_stacked_at_load(load, tmp_path):
    theirs, ids = tiny_model("mixtral", **MIXTURES["mixtral"]), prompt(1, 2)
    theirs.save_pretrained(tmp_path / "saved")
    kernsmith.export(load(tmp_path / "saved"), (ids,), tmp_path / "exported")
    assert_close(kernsmith.load(tmp_path / "exported", "cpu")(ids), theirs(ids).logits)
