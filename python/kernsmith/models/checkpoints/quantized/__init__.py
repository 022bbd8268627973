"""Quantised safetensors checkpoints. Each method has a module, whose `read` takes one parameter.

Its tensors say whether a parameter is quantised, so a config's list of exceptions is not needed.
"""

from collections.abc import Callable, Mapping

from torch import Tensor

from kernsmith.models.checkpoints.quantized import (
    awq,
    bitsandbytes,
    compressed_tensors,
    float8,
    gptq,
    mxfp4,
)
from kernsmith.models.checkpoints.quantized.layer import Layer, Settings, one_of
from kernsmith.models.checkpoints.weight import Weight

_METHODS: dict[str, Callable[[Layer, Settings], Weight | None]] = {
    "awq": awq.read,
    "bitsandbytes": bitsandbytes.read,
    "compressed-tensors": compressed_tensors.read,
    "fbgemm_fp8": float8.read,
    "fp8": float8.read,
    "gptq": gptq.read,
    "mxfp4": mxfp4.read,
}


def quantized_weights(
    tensors: Mapping[str, Tensor],
    settings: Settings,
    shapes: Mapping[str, tuple[int, ...]],
    keeps_order: bool = False,
) -> dict[str, Weight]:
    """Those of the dense model's parameters that are quantised. `settings` is the config's
    `quantization_config`."""
    # bitsandbytes' first checkpoints name no method.
    implied = (
        "bitsandbytes" if settings.get("load_in_8bit") or settings.get("load_in_4bit") else None
    )
    read = _METHODS[one_of(_METHODS, settings, "quant_method", implied)]
    matrices = (name for name, shape in shapes.items() if len(shape) > 1)
    weights = {
        name: read(Layer(tensors, name, shapes[name], keeps_order), settings) for name in matrices
    }
    return {name: weight for name, weight in weights.items() if weight}
