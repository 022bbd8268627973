"""Each family of models, tiny, against transformers' own logits and generations."""

import copy
import json

import gguf
import numpy as np
import pytest
import torch
import transformers
from agreement import assert_close, assert_same_generation, assert_same_logits, on, relative_error
from kernsmith.models.checkpoints.ggml import DEQUANTIZERS
from kernsmith.models.tracing.activations import quantize_to_int8
from safetensors.torch import save_file
from tiny import padded, prompt, tiny_model, write_gguf

pytestmark = pytest.mark.slow


def rope(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 100.0, **settings}}


SHORT = {"original_max_position_embeddings": 16}
LONGROPE = {"short_factor": [1, 1, 1.5, 2, 2, 2], "long_factor": [1, 2, 3, 5, 8, 9]}
GEMMA = {"query_pre_attn_scalar": 32, "head_dim": 32, "sliding_window": 5}
FAMILIES = {
    "llama": rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **SHORT)
    | {"attention_bias": True, "mlp_bias": True},
    "mistral": {"sliding_window": 5},
    "qwen2": rope("yarn", factor=4.0, original_max_position_embeddings=256),
    "qwen3": {"head_dim": 32, "tie_word_embeddings": True},
    "gemma": {"head_dim": 32},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA
    | {"num_hidden_layers": 7, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi3": rope("longrope", partial_rotary_factor=0.75, **LONGROPE, **SHORT)
    | {"sliding_window": 12, **SHORT},
}


def assert_same_model(ours, theirs):
    assert_same_logits(ours, theirs, **padded(2, 20))
    assert_same_generation(ours, theirs, **padded(2, 13))  # It passes the short context.


@pytest.mark.parametrize("family", FAMILIES)
def test_from_gguf(load, device, tmp_path, family):
    theirs = tiny_model(family, **FAMILIES[family])
    ours = load(write_gguf(theirs, tmp_path / "model.gguf"), device=device)
    assert ours.config.model_type == family
    assert_same_model(ours, theirs)


@pytest.mark.parametrize("family", FAMILIES)
def test_from_safetensors(load, device, tmp_path, family):
    theirs = tiny_model(family, **FAMILIES[family])
    for parameter in theirs.parameters():
        parameter.copy_(parameter.bfloat16())
    copy.deepcopy(theirs).bfloat16().save_pretrained(tmp_path, max_shard_size="100KB")
    assert_same_model(load(tmp_path, device=device), theirs)


@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_reads_our_test_files_as_the_same_models(
    source_dir, monkeypatch, tmp_path, family
):
    monkeypatch.syspath_prepend(source_dir / "bench/peers")
    from generation import llama

    windowless = (
        {"sliding_window": None} if family in ("mistral", "phi3") else {}
    )  # As it runs them.
    theirs, ids = tiny_model(family, **FAMILIES[family] | windowless), prompt(1, 20)
    model = llama.Model(write_gguf(theirs, tmp_path / "model.gguf", lambda _: "F32"))
    context = llama.Context(model, threads=1, capacity=256)
    got = torch.tensor(context.feed(ids.numpy(), all_logits=True))
    assert relative_error(got, theirs(ids).logits[0]) < 0.01  # Its attention is in float16.


def test_each_tensor_has_its_own_type(load, device, tmp_path):
    kinds = {
        "token_embd": "Q5_1",
        "output": "F16",
        "blk.1.ffn_down": "Q8_0",
        "blk.2.attn_k": "BF16",
    }
    theirs = tiny_model(num_hidden_layers=4)
    path = write_gguf(theirs, tmp_path / "m.gguf", lambda name: kinds.get(name[:-7], "Q4_0"))
    assert_same_model(load(path, device=device), theirs)


@pytest.mark.parametrize("kind", DEQUANTIZERS)
def test_each_type_as_the_embedding_and_the_head(load, tmp_path, kind):
    """The `gguf` package cannot write most, so these are random blocks of a fitting size."""
    theirs = tiny_model(hidden_size=256, num_hidden_layers=1, tie_word_embeddings=True)
    kind, table = gguf.GGMLQuantizationType[kind], theirs.lm_head.weight
    count, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(256, size=(20000, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(blocks, kind)).max(1)
    data = np.resize(blocks[(largest > 0.05) & (largest < 1)], (len(table), 256 // count * size))

    def change(tensors):
        tensors["token_embd.weight"] = data, kind
        table.copy_(torch.tensor(gguf.dequantize(data, kind)))

    ours = load(write_gguf(theirs, tmp_path / "m.gguf", change=change))
    assert_same_logits(ours, theirs, input_ids=prompt(1, 1))


def test_tuning_at_load(load, tmp_path):
    theirs = tiny_model(num_hidden_layers=1, tie_word_embeddings=True)
    ours = load(write_gguf(theirs, tmp_path / "m.gguf"), tune="now", budget="10s")
    assert_same_logits(ours, theirs, input_ids=prompt(1, 1))
    assert ours.kernsmith.program.stats()["tuned"] > 0


def test_rope_that_stretches_with_the_length(load, device, tmp_path):
    theirs = tiny_model(max_position_embeddings=16, **rope("dynamic", factor=4.0))
    ours = load(theirs.save_pretrained(tmp_path) or tmp_path, device=device)
    assert_same_model(ours, theirs)
    with pytest.raises(ValueError, match="context of 64"):
        ours(on(ours, prompt(1, 65)))


def test_a_long_prompt_is_one_call_if_rope_depends_on_its_length(load, tmp_path):
    short = {"original_max_position_embeddings": 520}
    settings = rope("longrope", partial_rotary_factor=0.75, **LONGROPE, **short) | short
    theirs = tiny_model("phi3", **settings)
    ours = load(write_gguf(theirs, tmp_path / "model.gguf"))
    assert_same_logits(ours, theirs, 1e-3, input_ids=prompt(1, 530))


def test_layers_that_scale_by_their_index(load, tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=256, n_embd=64, n_head=4, n_layer=3, initializer_range=0.15, pad_token_id=0
    )
    config.scale_attn_by_inverse_layer_idx = True
    theirs = transformers.GPT2LMHeadModel(config).eval().requires_grad_(False)
    theirs.save_pretrained(tmp_path)
    assert_same_model(load(tmp_path), theirs)


def test_a_window_that_transformers_filled(load, tmp_path):
    theirs, ids = tiny_model("mistral", **FAMILIES["mistral"]), prompt(2, 20)
    ours = load(write_gguf(theirs, tmp_path / "model.gguf"))
    cache = theirs(ids[:, :12]).cache
    assert_close(ours(ids[:, 12:], cache=cache).logits, theirs(ids).logits[:, 12:])


def test_the_language_model_of_one_that_also_sees(load, tmp_path):
    theirs = tiny_model("gemma3_text", **FAMILIES["gemma3_text"])
    tensors = {f"language_model.{name}": x for name, x in theirs.named_parameters()}
    save_file(tensors | {"vision_tower.weight": torch.ones(3)}, tmp_path / "model.safetensors")
    config = {"model_type": "gemma3", "text_config": theirs.config.to_dict()}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_same_logits(load(tmp_path), theirs, input_ids=prompt(1, 9))


def test_int8_activations(load, device, tmp_path):
    """A code may round the other way, so the error is held against that of quantising."""
    theirs, ids = tiny_model(num_hidden_layers=1), prompt(2, 12)
    ours = load(write_gguf(theirs, tmp_path / "model.gguf"), device=device, activations="int8")
    exact = theirs(ids).logits
    for module in theirs.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, args: quantize_to_int8(args[0]))

    class HalfCache(transformers.DynamicCache):
        def update(self, keys, values, *args, **kwargs):
            return super().update(keys.half().float(), values.half().float(), *args, **kwargs)

    expected = theirs(ids, cache=HalfCache()).logits
    first = ours(on(ours, ids[:, :-1]))
    assert first.cache.layers[0].keys.dtype == torch.float16
    got = torch.cat([first.logits, ours(on(ours, ids[:, -1:]), cache=first.cache).logits], 1)
    assert relative_error(got, expected) < 0.5 * relative_error(exact, expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_types_are_as_close_as_transformers_own(load, device, tmp_path, dtype):
    theirs, ids = tiny_model(), prompt(2, 12)
    path = write_gguf(theirs, tmp_path / "model.gguf")
    ours, exact = load(path, device=device, dtype=dtype), theirs(ids).logits
    got = ours(on(ours, ids)).logits
    assert got.dtype == ours.dtype == dtype
    assert relative_error(got, exact) < 1.5 * relative_error(theirs.to(dtype)(ids).logits, exact)


def test_a_large_model_is_within_the_limits_of_a_descriptor(load, tmp_path):
    theirs = tiny_model(num_hidden_layers=126)
    path = write_gguf(theirs, tmp_path / "model.gguf", lambda _: "Q5_0")
    ours, ids = load(path, activations="int8"), prompt(1, 1)
    assert relative_error(ours(ids).logits, theirs(ids).logits) < 0.2


def test_a_tensor_that_transformers_renames(load, tmp_path):
    (theirs := tiny_model("gpt_neox", num_hidden_layers=1)).save_pretrained(tmp_path)
    assert b"embed_out.weight" in (tmp_path / "model.safetensors").read_bytes()
    assert_same_logits(load(tmp_path), theirs, **padded(2, 7))


@pytest.mark.parametrize(
    ("model_type", "settings"), [("opt", {"ffn_dim": 96}), ("roberta", {"is_decoder": True})]
)
def test_positions_that_a_model_counts_for_itself(load, tmp_path, model_type, settings):
    (theirs := tiny_model(model_type, num_hidden_layers=1, **settings)).save_pretrained(tmp_path)
    assert_same_logits(load(tmp_path), theirs, **padded(2, 7))


def test_a_head_of_its_own_where_the_config_ties_it(load, tmp_path):
    (model := tiny_model(num_hidden_layers=1)).save_pretrained(tmp_path)
    model.config.tie_word_embeddings = True
    model.config.save_pretrained(tmp_path)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).requires_grad_(False)
    assert_same_logits(load(tmp_path), theirs, input_ids=prompt(1, 5))
