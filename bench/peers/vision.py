"""Image classifiers at batch 1, exported and untuned, beside the peers that also freeze weights."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import kernsmith
import torch
import torch._inductor.config
from contest import INDUCTOR, OURS, Cases, Settings, Standing
from timing import take_turns
from torch import Tensor, nn

sys.path.append(f"{sys.prefix}/quantisers")

ONNX_RUNTIME = "ONNX Runtime"
MODELS = "resnet50", "mobilenet_v2"
# Rounding one activation the other way moves many later ones.
TOLERANCES = {"float32": 1e-4, "int8": 0.2}

Work = Callable[[], Any]


def random_model(name: str) -> nn.Module:
    """As in a trained one, its batch norms have seen some images and its residuals are modest."""
    import torchvision

    model: nn.Module = torchvision.models.get_model(name)
    for place, norm in model.named_modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = None
            nn.init.constant_(norm.weight, 0.2 if place.endswith(("bn3", "conv.3")) else 1)
            nn.init.constant_(norm.bias, 0.5)
    model(torch.randn(2, 3, 224, 224))
    return model.eval()


def quantised(model: nn.Module, image: Tensor) -> nn.Module:
    """By torchao's PT2E flow, with the settings that it recommends for x86."""
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    # The quantiser tells the calls of one ReLU module apart only in a strict trace.
    traced = torch.export.export(model, (image,), strict=True).module()
    observed = quantize_pt2e.prepare_pt2e(traced, quantizer)
    observed(image)
    converted: nn.Module = quantize_pt2e.convert_pt2e(observed)
    return converted


def in_kernsmith(model: nn.Module, image: Tensor, folder: Path) -> Work:
    kernsmith.export(model, (image,), folder, arch="cpu")
    return partial(kernsmith.load(folder, device="cpu"), image)


def in_inductor(model: nn.Module, image: Tensor) -> Work:
    channels_last = image.contiguous(memory_format=torch.channels_last)
    work = partial(torch.compile(model, dynamic=False), channels_last)
    # As an option of `compile` it would come too late for Dynamo, which also reads it.
    with torch._inductor.config.patch(freezing=True):
        work()
    return work


def in_onnx_runtime(model: nn.Module, image: Tensor, dtype: str, path: Path) -> Work:
    """For int8 it quantises the model itself, as its users would."""
    import onnxruntime
    from onnxruntime import quantization

    torch.onnx.export(model, (image,), path, input_names=["x"], verbose=False, external_data=False)
    inputs = {"x": image.numpy()}
    if dtype == "int8":
        reader: Any = type("Images", (), {"get_next": partial(next, iter([inputs]), None)})()
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(path, path, reader, per_channel=True, activation_type=unsigned)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Otherwise its threads go on spinning during the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, inputs)[0]


@torch.no_grad()
def race(name: str, dtype: str, settings: Settings) -> Standing:
    model, image = random_model(name), torch.randn(1, 3, 224, 224)
    expected = model(image)
    place = settings.stores / f"{name}-{dtype}"
    theirs = in_onnx_runtime(model, image, dtype, place.with_suffix(".onnx"))
    if dtype == "int8":
        model = quantised(model, image)
    works = {
        OURS: in_kernsmith(model, image, place),
        INDUCTOR: in_inductor(model, image),
        ONNX_RUNTIME: theirs,
    }
    for who, work in works.items():
        error = (torch.as_tensor(work()) - expected).norm() / expected.norm()
        if not error < TOLERANCES[dtype]:
            raise SystemExit(f"{who} is wrong: its relative error is {error:.3g}")
    return Standing(take_turns(works))


def cases() -> Cases:
    for name in MODELS:
        for dtype in TOLERANCES:
            yield f"vision/{dtype}/{name}", partial(race, name, dtype)
