"""A pretrained model, from the hub's cache, and the example."""

import subprocess
import sys

import pytest
import torch
from agreement import assert_close
from tiny import write_gguf
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.modeling_gguf_pytorch_utils import load_gguf_checkpoint

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The capital of France is Paris, and the capital of Italy is"


@pytest.fixture
def theirs():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def ids():
    return AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids


def test_by_its_name_on_the_hub(load, theirs, ids):
    ours = load(MODEL)
    assert ours.generation_config.eos_token_id == theirs.generation_config.eos_token_id
    assert_close(ours(ids).logits, theirs(ids).logits, 1e-3)
    assert ours.generate(ids, max_new_tokens=12).equal(theirs.generate(ids, max_new_tokens=12))


def test_as_transformers_reads_the_same_gguf_file(load, theirs, ids, tmp_path):
    read = load_gguf_checkpoint(write_gguf(theirs, tmp_path / "model.gguf"), True, theirs)
    assert theirs.load_state_dict(read["tensors"], strict=False).missing_keys == ["lm_head.weight"]
    expected = theirs(ids).logits
    assert_close(load(tmp_path, gguf_file="model.gguf")(ids).logits, expected, 1e-3)

    got = load(tmp_path / "model.gguf", activations="int8")(ids).logits
    divergence = expected.softmax(-1) * (expected.log_softmax(-1) - got.log_softmax(-1))
    assert divergence.sum(-1).mean() < 0.01


def test_the_example(source_dir, db, monkeypatch):
    monkeypatch.setenv("KERNSMITH_DB", str(db))
    command = [sys.executable, source_dir / "examples/chat.py", "What is the capital of France?"]
    assert "Paris" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
