"""Mixtures of experts, tiny and stored as they are published, against transformers' eager code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from agreement import assert_same_generation, assert_same_logits, on, relative_error
from kernsmith.models.tracing.activations import quantize_to_int8
from safetensors.torch import load_file, save_file
from tiny import MIXTURES, padded, prompt, tiny_model, write_gguf

slow = pytest.mark.slow


def mixture(family, **settings):
    return tiny_model(family, **MIXTURES[family] | settings)


def kind_of(name):
    """An expert's gate need not have the type of its other matrices."""
    kinds = {"blk.1.ffn_gate_exps.weight": "Q8_0", "blk.1.ffn_down_exps.weight": "F16"}
    return kinds.get(name, "Q4_0")


def as_gpt_oss(name):
    return "MXFP4" if "_exps" in name else "Q8_0"


def assert_same_model(ours, theirs):
    assert_same_logits(ours, theirs, **padded(2, 20))
    assert_same_generation(ours, theirs, **padded(2, 13))


def rewrite(folder, change, quantization=None):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file({name: x.contiguous().clone() for name, x in tensors.items()}, folder / "new")
    (folder / "new").replace(folder / "model.safetensors")
    if quantization:
        config = json.loads((folder / "config.json").read_text())
        config["quantization_config"] = quantization
        (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture
def kernels_of(build_dir, tmp_path):
    def explain(model):
        (path := tmp_path / "descriptor.json").write_text(model.kernsmith._trace.descriptor)
        command = [build_dir / "bin/kernsmith", "explain", path, "--json", "--device", "cpu"]
        command += ["--db", tmp_path / "explain.db"]
        return json.loads(subprocess.check_output(command))["kernels"]

    return explain


def assert_experts_stay_packed(kernels, products=2):
    """So a layer's gate is in one kernel with its other half, and no matrix reaches memory."""
    readers = [x for x in kernels if re.search(r"packed\(\S*(_exps|experts)\.", str(x["reads"]))]
    assert len(readers) == products
    assert all(x["schedule"] == "packed" and "among 5 experts" in x["shape"] for x in readers)


@pytest.fixture
def makers(source_dir, monkeypatch):
    """From the name of a method to its `quantization_config` and what quantises a linear layer."""
    for folder in ("tests/formats", "bench/peers"):
        monkeypatch.syspath_prepend(source_dir / folder)
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path(sys.prefix) / "quantisers")])
    from checkpoint_makers import CASES

    with torch.no_grad():
        yield CASES


def test_a_mixtral_whose_experts_are_stored_one_by_one(load, tmp_path):
    (theirs := mixture("mixtral", num_hidden_layers=1)).save_pretrained(tmp_path)
    assert b"block_sparse_moe.experts.4.w3.weight" in (tmp_path / "model.safetensors").read_bytes()
    assert_same_logits(load(tmp_path), theirs, input_ids=prompt(1, 1))


@slow
@pytest.mark.parametrize("family", MIXTURES)
def test_from_gguf(load, device, tmp_path, family):
    theirs = mixture(family)
    path = write_gguf(theirs, tmp_path / "m.gguf", as_gpt_oss if family == "gpt_oss" else kind_of)
    ours = load(path, device=device)
    assert ours.config.model_type == family
    assert_same_model(ours, theirs)


@slow
@pytest.mark.parametrize("family", MIXTURES)
def test_from_safetensors(load, device, tmp_path, family):
    theirs = mixture(family, **{"mlp_only_layers": [0]} if family == "qwen3_moe" else {})
    theirs.save_pretrained(tmp_path, max_shard_size="100KB")
    assert_same_model(load(tmp_path, device=device), theirs)


@slow
@pytest.mark.parametrize("family", MIXTURES)
def test_llama_cpp_reads_our_test_files_as_the_same_models(
    source_dir, monkeypatch, tmp_path, family
):
    monkeypatch.syspath_prepend(source_dir / "bench/peers")
    from generation import llama

    rope = MIXTURES[family].get("rope_parameters")
    theirs = mixture(family, **{"rope_parameters": rope | {"truncate": True}} if rope else {})
    model = llama.Model(write_gguf(theirs, tmp_path / "model.gguf", lambda _: "F32"))
    context, ids = llama.Context(model, threads=1, capacity=256), prompt(1, 20)
    got = torch.tensor(context.feed(ids.numpy(), all_logits=True))
    assert relative_error(got, theirs(ids).logits[0]) < 0.01  # Its attention is in float16.


@slow
def test_gpt_oss_in_mxfp4(load, device, tmp_path, kernels_of):
    from transformers.integrations.mxfp4 import _convert_moe_packed_tensors

    (theirs := mixture("gpt_oss")).save_pretrained(tmp_path)

    def quantize(tensors):
        for name, stack in theirs.named_parameters():
            if stack.dim() == 3:
                count, k, n = tensors.pop(name).shape
                blocks = torch.randint(256, (count, n, k // 32, 16), dtype=torch.uint8)
                scales = torch.randint(121, 124, (count, n, k // 32), dtype=torch.uint8)
                stack.copy_(_convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
                tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}

    rewrite(tmp_path, quantize, {"quant_method": "mxfp4"})
    ours = load(tmp_path, device=device)
    assert_experts_stay_packed(kernels_of(ours), products=4)
    assert_same_model(ours, theirs)


def write_quantized(folder, settings, maker):
    """Gives the model as the maker runs it."""
    theirs = mixture("qwen3_moe", num_hidden_layers=1, hidden_size=128, moe_intermediate_size=192)
    theirs.save_pretrained(folder)
    experts, layers = theirs.model.layers[0].mlp.experts, {}

    def quantize(tensors):
        for at in range(experts.num_experts):
            matrices = *experts.gate_up_proj[at].chunk(2), experts.down_proj[at]
            for role, matrix in zip(("gate", "up", "down"), matrices, strict=True):
                name = f"model.layers.0.mlp.experts.{at}.{role}_proj"
                layers[at, role] = linear = torch.nn.Linear(*matrix.shape[::-1], bias=False)
                linear.weight.copy_(tensors.pop(f"{name}.weight") / 2)
                tensors |= {f"{name}.{suffix}": x for suffix, x in maker(linear).items()}

    def one_expert(at, x):
        return layers[at, "down"](experts.act_fn(layers[at, "gate"](x)) * layers[at, "up"](x))

    def forward(rows, chosen, shares):
        results = torch.stack([one_expert(at, rows) for at in range(experts.num_experts)], 1)
        return (results.take_along_dim(chosen[..., None], 1) * shares[..., None]).sum(1)

    rewrite(folder, quantize, settings)
    experts.forward = forward
    return theirs


@slow
@pytest.mark.parametrize(
    ("method", "products"),
    [
        ("gptq4", 2),
        ("gptq3-act-order", 3),
        ("awq", 2),
        ("nf4-nested", 2),
        ("fp8-blocks", 2),
        ("packed4", 2),
        ("nvfp4-packed", 2),
        ("int8-token-inputs", 2),
        ("int8-zeros-static-inputs", 3),
    ],
)
def test_quantized_experts(load, tmp_path, makers, kernels_of, method, products):
    theirs, ids = write_quantized(tmp_path, *makers[method]), prompt(2, 5)
    ours = load(tmp_path)
    # A rounded input may fall across a step, and NVFP4's maker dequantises in bfloat16.
    tolerance = 1e-2 if "inputs" in method or "nvfp4" in method else 1e-5
    assert relative_error(ours(ids).logits, theirs(ids).logits) < tolerance
    assert_experts_stay_packed(kernels_of(ours), products)


@slow
@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_int8_activations(load, device, tmp_path, monkeypatch, kernels_of, family):
    """A code may round the other way, so the error is held against that of quantising."""
    theirs, ids = mixture(family, num_hidden_layers=1), prompt(2, 12)
    kinds = "MXFP4" if family == "gpt_oss" else "Q4_0"
    path = write_gguf(theirs, tmp_path / "m.gguf", lambda x: kinds if "_exps" in x else "F32")
    ours = load(path, device=device, activations="int8")
    kernels = kernels_of(ours)
    assert_experts_stay_packed(kernels)
    gate = next(x for x in kernels if "experts" in x["shape"])
    assert "int8" in [x["dtype"] for x in gate["reads"]]

    class HalfCache(transformers.DynamicCache):
        def update(self, keys, values, *args, **kwargs):
            return super().update(keys.half().float(), values.half().float(), *args, **kwargs)

    from transformers.integrations import moe

    exact, multiply = theirs(ids, cache=HalfCache()).logits, moe._batched_linear
    theirs.set_experts_implementation("batched_mm")
    monkeypatch.setattr(
        moe, "_batched_linear", lambda x, *rest, **how: multiply(quantize_to_int8(x), *rest, **how)
    )
    expected = theirs(ids, cache=HalfCache()).logits
    got = ours(on(ours, ids)).logits
    assert relative_error(got, expected) < 0.5 * relative_error(exact, expected)


@slow
def test_bfloat16_is_as_close_as_transformers_own(load, device, tmp_path):
    """Each token has all the experts, since rounding may change which are the best."""
    theirs, ids = mixture("gpt_oss", num_experts_per_tok=5), prompt(2, 12)
    path = write_gguf(theirs, tmp_path / "model.gguf", as_gpt_oss)
    ours, exact = load(path, device=device, dtype=torch.bfloat16), theirs(ids).logits
    error = relative_error(ours(on(ours, ids)).logits, exact)
    assert error < 1.5 * relative_error(theirs.bfloat16()(ids).logits, exact)


def test_a_faulty_expert_in_safetensors_is_named(load, tmp_path):
    mixture("mixtral").save_pretrained(tmp_path)
    name = "model.layers.1.block_sparse_moe.experts.3.w3.weight"
    faults = {
        "is not stored as": lambda tensors: tensors.update({name: tensors[name].half()}),
        "has shape": lambda tensors: tensors.update({name: tensors[name][1:]}),
        "is missing": lambda tensors: tensors.pop(name),
    }
    for message, fault in faults.items():
        rewrite(tmp_path, fault)
        with pytest.raises(ValueError, match=f"'{name}' {message}"):
            load(tmp_path)


@pytest.mark.parametrize("name", ["blk.1.ffn_up_exps.weight", "blk.0.ffn_gate_exps.bias"])
def test_a_missing_stack_in_gguf_is_named(load, tmp_path, name):
    path = write_gguf(mixture("gpt_oss"), tmp_path / "m.gguf", change=lambda x: x.pop(name))
    with pytest.raises(ValueError, match=f"tensor '{name}' is missing"):
        load(path)
