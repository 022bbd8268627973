"""Real architectures, in tiny configs with random weights."""

import copy
import re

import kernsmith
import pytest
import torch
import transformers as hf
from torch.testing import assert_close

VOCABULARY = 97
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4} | {
    "intermediate_size": 48
}
TWO_STACKS = {"d_model": 32} | {
    f"{stack}_{name}": value
    for stack in ("encoder", "decoder")
    for name, value in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 48))
}
LIBRARY_OPS = re.compile(r"aten\.(mm|addmm|bmm|baddbmm|convolution|\w*attention\w*)\.")


def tokens(length=11):
    return torch.randint(VOCABULARY, (2, length))


def padded_text():
    mask = torch.ones(2, 11, dtype=torch.int64)
    mask[1, 8:] = 0
    return {"input_ids": tokens(), "attention_mask": mask}


def resnet18_config():
    widths = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32]}
    return hf.ResNetConfig(layer_type="basic", depths=[2] * 4, out_features=["stage4"], **widths)


def gpt2():
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 32}
    config = hf.GPT2Config(vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=0, **sizes)
    return hf.GPT2LMHeadModel(config), padded_text()


def bert():
    return hf.BertForMaskedLM(hf.BertConfig(vocab_size=VOCABULARY, **ENCODER)), padded_text()


def llama():
    config = hf.LlamaConfig(vocab_size=VOCABULARY, num_key_value_heads=2, **ENCODER)
    return hf.LlamaForCausalLM(config), padded_text()


def t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
    model = hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=VOCABULARY, **sizes))
    return model, padded_text() | {"decoder_input_ids": tokens(5)}


def vit():
    model = hf.ViTForImageClassification(hf.ViTConfig(image_size=24, patch_size=8, **ENCODER))
    return model, {"pixel_values": torch.randn(2, 3, 24, 24)}


def whisper():
    ids = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    sizes = {"num_mel_bins": 8, "max_source_positions": 15, "max_target_positions": 16}
    config = hf.WhisperConfig(vocab_size=VOCABULARY, **ids, **sizes, **TWO_STACKS)
    inputs = {"input_features": torch.randn(2, 8, 30), "decoder_input_ids": tokens(5)}
    return hf.WhisperForConditionalGeneration(config), inputs


def detr():
    config = hf.DetrConfig(backbone_config=resnet18_config(), num_queries=5, **TWO_STACKS)
    mask = torch.ones(2, 64, 96, dtype=torch.int64)
    mask[1, :, 40:] = 0
    inputs = {"pixel_values": torch.randn(2, 3, 64, 96), "pixel_mask": mask}
    return hf.DetrForObjectDetection(config), inputs


def resnet18():
    model = hf.ResNetForImageClassification(resnet18_config())
    return model, {"pixel_values": torch.randn(2, 3, 64, 64)}


def mobilenet():
    config = hf.MobileNetV2Config(depth_multiplier=0.25, initializer_range=0.3)
    return hf.MobileNetV2ForImageClassification(config), {"pixel_values": torch.randn(1, 3, 33, 40)}


def mixtral():
    config = hf.MixtralConfig(
        vocab_size=VOCABULARY, num_key_value_heads=2, num_local_experts=4, **ENCODER
    )
    return hf.MixtralForCausalLM(config), padded_text()


def build(make):
    """Fresh biases are zero and fresh scales one, which would hide faults."""
    model, inputs = make()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point() and tensor.dim() == 1 and "inv_freq" not in name:
                tensor += 0.2 * torch.rand_like(tensor)
    return model.eval(), inputs


def assert_only_library_ops(explanation):
    assert explanation.kernels
    assert [each for each in explanation.fallbacks if not LIBRARY_OPS.match(each.op)] == []


@pytest.mark.parametrize("make", [gpt2, bert, vit, pytest.param(t5, marks=pytest.mark.slow)])
@torch.no_grad()
def test_inference(backend, make):
    model, inputs = build(make)
    compiled, explanation = backend.compile_watched(model)
    assert_close(compiled(**inputs).logits, model(**inputs).logits, rtol=1e-4, atol=1e-4)
    assert_only_library_ops(explanation)


@pytest.mark.slow
@pytest.mark.parametrize("make", [resnet18, mobilenet, detr, whisper, mixtral])
@torch.no_grad()
def test_with_nothing_left_to_pytorch(backend, make):
    model, inputs = build(make)
    expected = model(**inputs).logits
    assert_close(
        backend.compile(model)(**inputs).logits,
        expected,
        rtol=1e-4,
        atol=1e-4 * expected.abs().max(),
    )


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["dynamic", "static"])
@torch.no_grad()
def test_llama_prefill_and_cached_decoding(backend, cache):
    model, _ = build(llama)
    compiled, explanation = backend.compile_watched(model, dynamic=None)
    text, logits = tokens(9), []
    for candidate in (compiled, model):
        past = (
            hf.DynamicCache(config=model.config)
            if cache == "dynamic"
            else hf.StaticCache(config=model.config, max_cache_len=16)
        )
        pieces = [piece.clone() for piece in text.split([6, 1, 1, 1], dim=1)]
        logits.append([candidate(piece, cache=past).logits for piece in pieces])
    assert_close(*logits, rtol=1e-4, atol=1e-4)
    assert_only_library_ops(explanation)


@pytest.mark.slow
def test_generate_stays_compiled_through_many_kinds_of_call(cpu):
    config = hf.LlamaConfig(vocab_size=VOCABULARY, **ENCODER | {"num_hidden_layers": 1})
    model = hf.LlamaForCausalLM(config).eval()
    eagers = copy.deepcopy(model)
    model.forward = torch.compile(
        model.forward, backend="kernsmith", options=cpu.options | {"fallback": True}
    )
    launches = []
    model.register_forward_hook(lambda *_: launches.append(kernsmith.stats()["launches"]))
    for batch, length in (1, 4), (1, 11), (1, 1), (2, 11), (3, 11):
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[1:, :3] = 0
        prompt = torch.randint(3, VOCABULARY, (batch, length))
        settings = {"attention_mask": mask, "max_new_tokens": 4, "min_new_tokens": 4}
        assert_close(*(each.generate(prompt, **settings) for each in (model, eagers)))
    assert len(set(launches)) == len(launches) == 20


@pytest.mark.slow
def test_a_gpt2_training_step(backend):
    ours, inputs = build(gpt2)
    ours.loss_type = "ForCausalLM"  # Its default logs a warning, which Dynamo cannot trace.
    eagers = copy.deepcopy(ours.train())
    compiled, _ = backend.compile_watched(ours)
    losses = []
    for candidate in (compiled, eagers):
        torch.manual_seed(1)  # For dropout.
        losses.append(candidate(**inputs, labels=inputs["input_ids"]).loss)
        losses[-1].backward()
    assert_close(*losses)
    gradients = [{n: p.grad for n, p in model.named_parameters()} for model in (ours, eagers)]
    assert_close(*gradients, rtol=1e-4, atol=1e-5)
