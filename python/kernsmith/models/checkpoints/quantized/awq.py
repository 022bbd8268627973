"""AWQ: K x N codes and their zero points, both packed along N, even columns first."""

import torch
from torch import Tensor

from kernsmith.models.checkpoints.quantized.layer import (
    FLOATS,
    WORDS,
    Layer,
    Settings,
    ceil_div,
    group_size,
    one_of,
)
from kernsmith.models.checkpoints.unpacking import scaled
from kernsmith.models.checkpoints.weight import Code, Weight


def dequantize(qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group: int) -> Tensor:
    shifts = torch.tensor([0, 16, 4, 20, 8, 24, 12, 28], dtype=torch.int32)
    codes, zeros = ((words[..., None] >> shifts & 15).flatten(1) for words in (qweight, qzeros))
    return scaled(codes, scales, zeros, tile=(group, 1)).T


def read(layer: Layer, settings: Settings) -> Weight | None:
    if not layer.has(".qweight", ".qzeros", ".scales"):
        return None
    one_of(["gemm"], settings, "version", settings.get("format", "gemm"))
    one_of([4], settings, "bits", 4)
    one_of([True], settings, "zero_point", True)
    for activation in ("act", "gelu_impl"):
        if (name := f"{layer.name.rpartition('.')[0]}.{activation}.scales") in layer.tensors:
            raise ValueError(f"the tensor {name} scales an activation, which Kernsmith cannot do")
    n, k = layer.matrix
    group = group_size(settings, k, 128)
    layer.take("qweight", ".qweight", [k, n // 8], WORDS)
    layer.take("qzeros", ".qzeros", [ceil_div(k, group), n // 8], WORDS)
    layer.take("scales", ".scales", [ceil_div(k, group), n], FLOATS)
    return layer.weight(Code.of(dequantize, group=group))
