"""Pretrained and quantised models with convolutions, exported."""

import subprocess

import kernsmith
import pytest
import torch
import transformers as hf
from torch.testing import assert_close

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def store(db, monkeypatch):
    monkeypatch.setenv("KERNSMITH_DB", str(db))
    with torch.no_grad():
        yield


@pytest.fixture
def from_cpp(build_dir, tmp_path):
    """The first output of a module, from a program that has no Python and no compiler."""

    def run(module, *inputs):
        kernsmith.export(module, inputs, tmp_path, arch="cpu")
        output = subprocess.check_output(
            [build_dir / "bin/example-infer", tmp_path, "cpu"],
            input=b"".join(x.numpy().tobytes() for x in inputs),
            env={"KERNSMITH_CXX": "none", "KERNSMITH_NVRTC": "none"},
        )
        return torch.frombuffer(bytearray(output), dtype=torch.float32)

    return run


def resnet18():
    import timm

    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()


def test_resnet18(quantisers, from_cpp):
    model, image = resnet18(), torch.randn(1, 3, 224, 224)
    assert_close(from_cpp(model, image), model(image).flatten(), rtol=1e-4, atol=1e-4)


class Transcriber(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.whisper = hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def forward(self, features, tokens):
        return self.whisper(features, decoder_input_ids=tokens, use_cache=False).logits


def test_whisper_tiny(from_cpp):
    model = Transcriber().eval()
    inputs = torch.randn(1, 80, 3000) / 2, torch.tensor([[50258, 50259, 50359, 50363]])
    assert_close(from_cpp(model, *inputs), model(*inputs).flatten(), rtol=1e-3, atol=2e-3)


def test_a_resnet_from_pt2e_runs_on_integer_kernels(quantisers, from_cpp, build_dir, tmp_path):
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    model, image = resnet18(), torch.randn(1, 3, 64, 64)
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    traced = torch.export.export(model, (image,), strict=True).module()
    observed = quantize_pt2e.prepare_pt2e(traced, quantizer)
    exact = observed(image).flatten()
    quantised = quantize_pt2e.convert_pt2e(observed)

    # Rounding one activation the other way moves many later ones, so both are held against floats.
    eagers = quantised(image).flatten()
    assert (from_cpp(quantised, image) - exact).norm() < 1.5 * (eagers - exact).norm()
    command = [build_dir / "bin/kernsmith", "emit", tmp_path, "--arch", "cpu"]
    source = subprocess.check_output(command, text=True)
    assert source.count("kQuad = 4;") == source.count("  convolution<Config") > 10
