"""Quantised safetensors checkpoints give what their makers' packages compute from them."""

import copy
import json
import os

import kernsmith
import pytest
import torch
import torch.nn.functional as F
from checkpoint_makers import CASES, gptq
from formats import FORMATS
from kernsmith.models.checkpoints.quantized import quantized_weights
from safetensors.torch import save_file

QUICK = "fp8-blocks"
EVERY_CASE = [pytest.param(x, marks=() if x == QUICK else pytest.mark.slow) for x in CASES]
# A model takes half a minute to compile for the simulator.
SIMULATED = "gptq4-act-order-partial-group", "awq", "nf4-nested", "int8-token-inputs", QUICK
MODELS = [
    pytest.param(name, device, marks=() if (name, device) == (QUICK, "cpu") else pytest.mark.slow)
    for device, names in (("cpu", CASES), ("sim", SIMULATED))
    if device in os.environ.get("KERNSMITH_TEST_DEVICES", device)
    for name in names
]


@pytest.fixture
def case(request, name):
    if name != QUICK:
        request.getfixturevalue("quantisers")
    with torch.no_grad():
        yield CASES[name]


def layer_of(maker, n=96, k=192, name="layer"):
    linear = torch.nn.Linear(k, n, bias=False)
    return linear, {f"{name}.{suffix}": tensor for suffix, tensor in maker(linear).items()}


def read_layer(tensors, settings, shape=(96, 192)):
    return quantized_weights(tensors, settings, {"layer.weight": shape})["layer.weight"]


def through(weight, x):
    stored = weight.stored.values()
    x = weight.prepare_input(x, *stored) if weight.prepare_input else x
    return F.linear(x, weight.dequantize(*stored).reshape(-1, x.shape[-1]))


def precision(name):
    """compressed-tensors dequantises NVFP4 in bfloat16."""
    return 1e-2 if "nvfp4" in name else 1e-5


@pytest.mark.parametrize("name", EVERY_CASE)
def test_a_layer_is_its_makers_and_stays_where_it_lies(name, case):
    settings, maker = case
    linear, tensors = layer_of(maker)
    weight, x = read_layer(tensors, settings), torch.randn(2, 3, 192)
    torch.testing.assert_close(through(weight, x), linear(x), rtol=0, atol=5 * precision(name))
    largest = max(weight.stored, key=lambda key: weight.stored[key].nbytes)
    assert weight.stored[largest].data_ptr() == tensors[largest].data_ptr()


def write_model(folder, settings, maker):
    """In two shards, with some layers left dense. Gives the model as its maker runs it."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 128, "intermediate_size": 192, "vocab_size": 96}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(num_hidden_layers=1, initializer_range=0.08, **sizes, **heads)
    model = LlamaForCausalLM(config).eval()
    tensors = model.state_dict()
    for name, module in model.named_modules():
        if name.endswith("_proj") and not name.endswith("o_proj"):
            del tensors[f"{name}.weight"]
            tensors |= {f"{name}.{suffix}": x.contiguous() for suffix, x in maker(module).items()}
    shards = {name: f"model-{at % 2}.safetensors" for at, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file(
            {name: tensors[name] for name in tensors if shards[name] == shard}, folder / shard
        )
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": {}, "weight_map": shards})
    )
    whole = config.to_dict() | {"quantization_config": settings, "dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(whole))
    return model


@pytest.mark.parametrize(("name", "device"), MODELS)
def test_a_model_gives_its_makers_logits(name, case, device, tmp_path, db):
    ids = torch.randint(96, (2, 5))
    expected = write_model(tmp_path, *case)(ids).logits
    model = kernsmith.from_pretrained(tmp_path, device=device, db=db)
    error = (model(ids).logits - expected).norm() / expected.norm()
    # A rounded input may fall on the other side of a step.
    assert error < (3e-3 if "inputs" in name else precision(name))


def test_experts_in_mxfp4_are_transformers():
    from transformers.integrations.mxfp4 import _convert_moe_packed_tensors

    blocks, scales = (x.unflatten(0, (3, 16)) for x in FORMATS["MXFP4_split"].make(48, 64))
    tensors = {"experts.down_proj_blocks": blocks, "experts.down_proj_scales": scales}
    shapes = {"experts.down_proj": (3, 64, 16), "experts.down_proj_bias": (3, 16)}
    (weight,) = quantized_weights(tensors, {"quant_method": "mxfp4"}, shapes).values()
    expected = _convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    assert torch.equal(weight.dequantize(*weight.stored.values()), expected)


@pytest.mark.slow
@torch.no_grad()
def test_a_module_may_have_settings_of_its_own(quantisers):
    linear, tensors = layer_of(lambda linear: gptq(linear, 8, group=32))
    overrides = {"-:lay.*": {}, "+:other": {"bits": 2}, "+:lay.*": {"bits": 8, "group_size": 32}}
    x, weight = torch.randn(2, 192), read_layer(tensors, CASES["gptq4"][0] | {"dynamic": overrides})
    torch.testing.assert_close(through(weight, x), linear(x))

    settings, maker = copy.deepcopy(CASES["packed4"])
    linear, tensors = layer_of(maker)
    settings["config_groups"]["group_0"]["targets"] = ["re:lay.*"]
    settings["config_groups"]["others"] = CASES["packed3-zeros"][0]["config_groups"]["group_0"]
    torch.testing.assert_close(through(read_layer(tensors, settings), x), linear(x))


@pytest.mark.parametrize("name", EVERY_CASE)
def test_each_missing_or_misshapen_tensor_is_named(name, case):
    settings, maker = case
    _, tensors = layer_of(maker)
    for key in read_layer(tensors, settings).stored.keys() & tensors.keys():
        doubled = torch.cat([tensors[key].flatten().view(torch.uint8)] * 2).view(tensors[key].dtype)
        for faulty in ({x: y for x, y in tensors.items() if x != key}, tensors | {key: doubled}):
            with pytest.raises(ValueError, match=f"tensor {key}"):
                read_layer(faulty, settings)


GPTQ4 = {"quant_method": "gptq", "bits": 4}
COMPRESSED = CASES["packed4"][0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "aqlm"}, "quant_method 'aqlm'; Kernsmith reads awq, "),
        (GPTQ4 | {"bits": 5}, "bits 5"),
        (GPTQ4 | {"bits": 8}, r"layer.qweight is torch.int32 \[32, 96\], .* \[64, 96\]"),
        (GPTQ4 | {"checkpoint_format": "marlin"}, "'marlin'"),
        (GPTQ4 | {"group_size": 0}, "group_size 0"),
        (GPTQ4, "layer.g_idx does not make groups of 128"),
        ({"quant_method": "awq", "version": "gemv"}, "version 'gemv'"),
        ({"quant_method": "bitsandbytes"}, "lacks the tensor layer.weight.quant_state"),
        (COMPRESSED | {"format": "marlin-24"}, "format 'marlin-24'"),
        (COMPRESSED | {"config_groups": {}}, "no group .* targets it"),
        (COMPRESSED | {"sparsity_config": {"format": "sparse-bitmask"}}, "'sparse-bitmask'"),
        (
            COMPRESSED
            | {"transform_config": {"config_groups": {"u": {"apply": [{"location": "input"}]}}}},
            "location 'input'",
        ),
    ],
)
def test_what_cannot_be_dequantized_is_named(settings, message):
    stored = *FORMATS["GPTQ4"].make(96, 256), torch.zeros(256, dtype=torch.int32)
    tensors = dict(zip(("qweight", "qzeros", "scales", "g_idx"), stored, strict=True))
    tensors["weight"] = torch.zeros(96, 256, dtype=torch.int8)
    with pytest.raises(ValueError, match=message):
        read_layer({f"layer.{x}": y for x, y in tensors.items()}, settings, (96, 256))
