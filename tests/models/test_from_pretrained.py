"""A tiny Llama from a GGUF file does what transformers' own does, or says why it cannot."""

import copy
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from agreement import assert_close, assert_same_generation, assert_same_logits, on
from kernsmith.models import tracing
from kernsmith.models.empty_model import build_empty_model
from kernsmith.models.tracing.activations import quantize_to_int8
from tiny import VOCABULARY, padded, prompt, tiny_model, write_gguf


@pytest.fixture(scope="module")
def theirs():
    return tiny_model(tie_word_embeddings=True)


@pytest.fixture(scope="module")
def path(theirs, tmp_path_factory):
    return write_gguf(theirs, tmp_path_factory.mktemp("llama") / "tiny.gguf")


@pytest.fixture(scope="module")
def ours(load, path):
    return load(path)


def test_padded_batches(ours, theirs):
    assert isinstance(ours, transformers.LlamaForCausalLM)
    assert_same_logits(ours, theirs, **padded(3, 7))
    assert_same_generation(ours, theirs, **padded(3, 7))


@pytest.mark.slow
def test_each_device_at_each_count_of_rows(load, path, theirs, device):
    ours = load(path, device=device)
    for batch, length in (1, 1), (1, 2), (3, 7), (2, 254):
        assert_same_generation(ours, theirs, 4, **padded(batch, length))


def test_any_run_of_lengths_is_one_program(ours, theirs):
    for batch, length in (1, 4), (1, 11), (1, 1), (2, 11), (3, 11), (1, 2), (5, 9), (1, 30):
        before = ours.kernsmith.program.stats()["launches"]
        assert_same_generation(ours, theirs, 3, **padded(batch, length))
        assert ours.kernsmith.program.stats()["launches"] > before


@pytest.mark.parametrize(
    "settings",
    [
        {"do_sample": True, "top_k": 20, "num_return_sequences": 3},
        {"num_beams": 3},
        {"use_cache": False},
        {"prefill_chunk_size": 4},
    ],
    ids=str,
)
def test_ways_to_generate(ours, theirs, settings):
    assert_same_generation(ours, theirs, **padded(2, 9), **settings)


def test_guesses_that_are_taken_back(ours, theirs):
    ids = prompt(1, 5).repeat(1, 3)
    assert_same_generation(ours, theirs, 12, input_ids=ids, prompt_lookup_num_tokens=3)


def test_a_streamer_gets_each_token(ours):
    class Streamer(list):
        put = list.append

        def end(self):
            self.append(None)

    tokens = ours.generate(prompt(1, 4), max_new_tokens=3, streamer=(streamer := Streamer()))
    assert streamer.pop() is None
    assert [x for part in streamer for x in part.flatten().tolist()] == tokens[0].tolist()


def test_stop_strings(ours, theirs):
    words = tokenizers.models.BPE({chr(ord("a") + i): i for i in range(VOCABULARY)}, [])
    tokenizer = transformers.TokenizersBackend(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.backend_tokenizer.decoder = tokenizers.decoders.Fuse()
    expected = theirs.generate(IDS, max_new_tokens=3)
    stop = {"stop_strings": tokenizer.decode(expected[0, -3:]), "tokenizer": tokenizer}
    assert ours.generate(IDS, max_new_tokens=9, **stop).equal(expected)


def test_a_long_prompt_takes_several_calls_and_the_cache_grows(ours, theirs):
    assert_same_logits(ours, theirs, **padded(2, 530))
    ids = prompt(1, 530)
    for kept in (1, 18, 25):
        assert_close(ours(ids, logits_to_keep=kept).logits, theirs(ids, logits_to_keep=kept).logits)
    assert_same_generation(ours, theirs, input_ids=prompt(2, 253))


@pytest.mark.parametrize("keyword", ["cache", "past_key_values"])
@pytest.mark.parametrize("first_turn", ["ours", "theirs"])
def test_a_second_turn(ours, theirs, keyword, first_turn):
    ids = prompt(2, 12)
    cache = transformers.DynamicCache(config=ours.config)
    {"ours": ours, "theirs": theirs}[first_turn](ids[:, :7], **{keyword: cache})
    expected = theirs.generate(ids, max_new_tokens=4)
    for each in (copy.deepcopy(cache), cache):
        assert ours.generate(ids, max_new_tokens=4, **{keyword: each}).equal(expected)
        assert each.get_seq_length() == expected.shape[1] - 1
    assert_close(cache.layers[2].keys, theirs(expected[:, :-1]).cache.layers[2].keys)


def test_transformers_can_go_on_from_our_cache(ours, theirs):
    ids = prompt(1, 260)
    cache = ours(ids[:, :250]).cache
    assert_close(theirs(ids[:, 250:], cache=cache).logits, theirs(ids).logits[:, 250:])


def test_labels_positions_and_chosen_logits(ours, theirs):
    ids = prompt(2, 8)
    assert_close(ours(ids, labels=ids).loss, theirs(ids, labels=ids).loss)
    assert_same_logits(ours, theirs, input_ids=ids.int(), position_ids=3 * torch.arange(8)[None])
    assert_same_logits(ours, theirs, input_ids=ids, logits_to_keep=torch.tensor([5, 0]))
    assert_same_logits(ours, theirs, input_ids=ids, logits_to_keep=20)
    assert len(ours(ids, use_cache=False, return_dict=False)) == 1


@pytest.mark.slow
def test_embeddings_in_and_hidden_states_out(load, path, theirs, device):
    ours, ids = load(path, device=device), prompt(2, 6)
    embeddings = theirs.get_input_embeddings()(ids)
    assert_close(ours.get_input_embeddings()(on(ours, ids)), embeddings)
    assert_same_generation(ours, theirs, inputs_embeds=embeddings)
    got, expected = (x(on(x, ids), output_hidden_states=True).hidden_states for x in (ours, theirs))
    assert_close(got, expected)


def test_threads_share_a_model(ours, theirs):
    prompts = [prompt(1, length) for length in range(3, 11)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda ids: ours.generate(ids, max_new_tokens=8).tolist(), prompts))
    assert got == [theirs.generate(ids, max_new_tokens=8).tolist() for ids in prompts]


def test_int8_activations_are_llama_cpps():
    x = torch.randn(5, 96) * torch.tensor([1, 1e-3, 1e4, 0, 1])[:, None]
    q8_0 = gguf.GGMLQuantizationType.Q8_0
    codes = gguf.quantize(x.numpy(), q8_0).reshape(5, 3, 34)[..., 2:].view(np.int8)
    scale = x.view(5, 3, 32).abs().amax(-1, keepdim=True) / 127
    assert quantize_to_int8(x).equal((torch.tensor(codes) * scale).flatten(1))
    for bad in (torch.nan, torch.inf):
        x[0, 40] = bad
        assert not quantize_to_int8(x)[0, 32:64].isfinite().any()


def test_a_stored_trace_serves_until_what_it_depends_on_changes(
    load, ours, path, theirs, tmp_path, monkeypatch
):
    def refuse(*_):
        raise LookupError("traced")

    monkeypatch.setattr(tracing, "trace", refuse)
    other = tiny_model(tie_word_embeddings=True)
    other.model.norm.weight.neg_()
    same_kind = load(tmp_path, gguf_file=write_gguf(other, tmp_path / "same.gguf").name)
    assert_same_logits(same_kind, other, input_ids=prompt(1, 5))

    other_types = write_gguf(other, tmp_path / "types.gguf", lambda _: "Q8_0")
    other_config = write_gguf(
        tiny_model(tie_word_embeddings=True, rms_norm_eps=1.0), tmp_path / "eps.gguf"
    )
    changes = [{"activations": "int8"}, {"dtype": "bfloat16"}]
    for file, options in [(other_types, {}), (other_config, {}), *((path, x) for x in changes)]:
        with pytest.raises(LookupError, match="traced"):
            load(file, **options)
    monkeypatch.setattr(torch, "__version__", "3.0")
    with pytest.raises(LookupError, match="traced"):
        load(path)


def test_autocast_does_not_reach_a_stored_trace(ours):
    with torch.autocast("cpu"):
        descriptor, _ = ours.kernsmith.describe({"input_ids": torch.int64})
    assert "bfloat16" not in descriptor


def test_threads_that_build_models_each_get_their_dtype(theirs):
    dtypes = [torch.float16, torch.bfloat16] * 4
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda x: build_empty_model(theirs.config, x), dtypes))
    assert [{x.dtype for x in model.parameters()} for model in models] == [{x} for x in dtypes]
    assert torch.get_default_dtype() == torch.float32


def test_a_revision_from_a_cache_of_the_hub(load, path, theirs, tmp_path):
    commit = "a" * 40
    (snapshot := tmp_path / "models--some--one" / "snapshots" / commit).mkdir(parents=True)
    (snapshot / "m.gguf").symlink_to(path)
    ours = load("some/one", "m.gguf", revision=commit, cache_dir=tmp_path, local_files_only=True)
    assert_same_logits(ours, theirs, input_ids=IDS)


def test_a_model_that_is_split_into_files(load, tmp_path):
    model = tiny_model(tie_word_embeddings=True)
    write_gguf(model, tmp_path / "m.gguf", split_max_tensors=20)
    assert_same_logits(load(tmp_path / "m-00001-of-00002.gguf"), model, input_ids=prompt(1, 5))


def test_like_layers_are_traced_once_unless_they_read_their_index(load, tmp_path, monkeypatch):
    attention = transformers.models.llama.modeling_llama.LlamaAttention
    forward, calls = attention.forward, []

    def counted(self, *args, **kwargs):
        calls.append(self)
        return forward(self, *args, **kwargs)

    def scaled(self, *args, **kwargs):
        result, weights = forward(self, *args, **kwargs)
        return -result if self.layer_idx == 2 else result, weights

    # The store does not know of these changes, so each gets a config of its own.
    monkeypatch.setattr(attention, "forward", counted)
    model = tiny_model(tie_word_embeddings=True, num_hidden_layers=6)
    ours = load(write_gguf(model, tmp_path / "like.gguf"))
    assert len(calls) == 1
    assert_same_logits(ours, model, input_ids=prompt(1, 5))

    monkeypatch.setattr(attention, "forward", scaled)
    model = tiny_model(tie_word_embeddings=True, num_hidden_layers=4)
    assert_same_logits(
        load(write_gguf(model, tmp_path / "odd.gguf")), model, input_ids=prompt(1, 5)
    )


def test_ops_that_we_cannot_generate_are_listed(load, tmp_path, monkeypatch):
    mlp = transformers.models.llama.modeling_llama.LlamaMLP
    monkeypatch.setattr(mlp, "forward", lambda _, x: x.polygamma(1) + x.digamma())
    with pytest.raises(NotImplementedError, match=r"(?s)aten\.polygamma.*aten\.digamma"):
        load(write_gguf(tiny_model(num_hidden_layers=1), tmp_path / "m.gguf"))


Q = "blk.1.attn_q.weight"
IQ2 = np.zeros((64, 66), np.uint8), gguf.GGMLQuantizationType.IQ2_XXS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop(Q), f"'{Q}' is missing"),
        (lambda tensors: tensors.update({Q: IQ2}), f"'{Q}' is IQ2_XXS"),
        (lambda tensors: tensors.update({Q: tensors["output.weight"]}), f"'{Q}' has shape"),
        (lambda tensors: tensors.update({"blk.0.ffn_gate_inp": tensors[Q]}), "no use.*gate_inp"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(load, tmp_path, change, message):
    with pytest.raises(ValueError, match=f"bad.gguf: .*{message}"):
        load(write_gguf(tiny_model(), tmp_path / "bad.gguf", change=change))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("general.architecture", "mamba"),
        ("llama.block_count", 0),
        ("llama.rope.dimension_count", 8),
        ("llama.rope.scaling.type", "spiral"),
        ("llama.rope.scaling.type", "yarn"),
    ],
)
def test_metadata_that_we_cannot_follow_is_named(load, tmp_path, key, value):
    with pytest.raises(ValueError, match=value if isinstance(value, str) else key):
        load(write_gguf(tiny_model(), tmp_path / "bad.gguf", keys={key: value}))


def test_the_end_of_a_turn_stops_it_and_unknown_metadata_warns(load, tmp_path):
    keys = {"tokenizer.ggml.eot_token_id": 7, "llama.logit_scale": 2.0}
    path = write_gguf(tiny_model(tie_word_embeddings=True), tmp_path / "m.gguf", keys=keys)
    with pytest.warns(UserWarning, match=r"llama\.logit_scale"):
        assert load(path).generation_config.eos_token_id == [2, 7]


@pytest.mark.slow
def test_a_pipeline_takes_it(ours, theirs):
    words = tokenizers.models.WordLevel({str(i): i for i in range(VOCABULARY)}, "0")
    tokenizer = transformers.TokenizersBackend(tokenizer_object=tokenizers.Tokenizer(words))
    got, expected = (
        transformers.pipeline("text-generation", model, tokenizer=tokenizer, device="cpu")(
            "17", max_new_tokens=4, do_sample=False
        )
        for model in (ours, theirs)
    )
    assert got == expected


def test_a_bad_folder_is_named_with_its_fault(load, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"no config\.json.*gguf_file"):
        load(tmp_path)
    with pytest.raises(ValueError, match="is a file, so gguf_file cannot be 'cpu'"):
        load(__file__, "cpu")
    model = tiny_model()
    model.config.save_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        load(tmp_path)
    tensors = {k: x for k, x in model.state_dict().items() if k != "model.norm.weight"}
    model.save_pretrained(tmp_path, state_dict=tensors)
    with pytest.raises(ValueError, match=r"'model\.norm\.weight' is missing"):
        load(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "aqlm"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="aqlm"):
        load(tmp_path)


def test_recurrent_layers_are_refused(load, tmp_path):
    tiny_model("mamba").save_pretrained(tmp_path)
    with pytest.raises(NotImplementedError, match="conv1d"):
        load(tmp_path)


def test_attention_of_a_models_own_is_refused(load, tmp_path):
    tiny_model("bloom").save_pretrained(tmp_path)
    with pytest.raises(NotImplementedError, match=r"BloomForCausalLM .* attention interface"):
        load(tmp_path)


def test_a_file_that_is_cut_short_or_absent(load, path, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"short\.gguf"):
        load(tmp_path / "short.gguf")
    with open(shutil.copy(path, tmp_path / "short.gguf"), "r+b") as file:
        file.truncate(path.stat().st_size - 100)
    with pytest.raises(ValueError, match=r"short\.gguf"):
        load(tmp_path / "short.gguf")


@pytest.mark.parametrize(
    "options",
    [
        {"activations": "int4"},
        {"dtype": torch.int8},
        {"device": "meta"},
        {"device": "gpu"},
        {"tuned": 1},
        {"torch_dtype": "auto"},
    ],
)
def test_bad_options(load, path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        load(path, **options)


IDS = prompt(1, 4)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda model: model(prompt(1, 1025)), "1025 new tokens .* context of 1024"),
        (lambda model: model(IDS, cache=model(prompt(1, 1022)).cache), "context of 1024"),
        (lambda model: model(IDS, cache=model(prompt(2, 4)).cache), "2 sequence"),
        (lambda model: model(IDS + VOCABULARY), f"vocabulary of {VOCABULARY} tokens"),
        (lambda model: model(IDS * 0 - 3), "input_ids holds -3"),
        (lambda model: model(IDS[0]), r"input_ids has shape \(4,\)"),
        (lambda model: model(IDS.float()), "int64"),
        (lambda model: model(IDS, torch.ones(1, 1, 4, 4)), "attention_mask has shape"),
        (lambda model: model(IDS, position_ids=IDS[:, :2]), "position_ids has shape"),
        (lambda model: model(IDS, position_ids=IDS * 0, use_cache=False), "packed"),
        (lambda model: model(IDS, output_attentions=True), "output_attentions"),
        (lambda model: model(IDS, is_causal=False), "is_causal"),
        (lambda model: model.generate(IDS, max_length=6, cache_implementation="static"), "Static"),
        (lambda model: model.model(IDS), "one program"),
        (lambda model: model.model.layers[0].register_forward_hook(print), "one program"),
        (lambda model: model.to("cpu").float().half(), "another dtype"),
        (lambda model: model.save_pretrained("nowhere"), "stay in its checkpoint"),
    ],
)
def test_what_it_cannot_do_is_an_error(ours, use, message):
    with pytest.raises((ValueError, NotImplementedError), match=message):
        use(ours)
