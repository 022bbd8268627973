"""MXFP4 as gpt-oss stores it: blocks of 32 E2M1 codes, and an exponent for each."""

from torch import Tensor

from kernsmith.models.checkpoints.quantized.layer import BYTES, Layer, Settings
from kernsmith.models.checkpoints.unpacking import e2m1, scale_values
from kernsmith.models.checkpoints.weight import Code, Weight


def dequantize(blocks: Tensor, exponents: Tensor) -> Tensor:
    return (e2m1(blocks) * scale_values(exponents)[..., None]).flatten(-2)


def dequantize_experts(blocks: Tensor, exponents: Tensor) -> Tensor:
    """transformers holds each expert's matrix as K x N."""
    return dequantize(blocks, exponents).mT


def read(layer: Layer, settings: Settings) -> Weight | None:
    *experts, rows, columns = layer.shape
    n, k, prefix = (columns, rows, "") if experts else (rows, columns, ".weight")
    if not layer.has(f"{prefix}_blocks", f"{prefix}_scales"):
        return None
    layer.take("blocks", f"{prefix}_blocks", [*experts, n, k // 32, 16], BYTES)
    layer.take("exponents", f"{prefix}_scales", [*experts, n, k // 32], BYTES)
    return layer.weight(Code.of(dequantize_experts if experts else dequantize))
