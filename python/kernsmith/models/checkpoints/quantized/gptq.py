"""GPTQ: K x N codes that are packed along K, and zero points that are packed along N."""

import re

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
from kernsmith.models.checkpoints.unpacking import bit_stream, reordered, scaled
from kernsmith.models.checkpoints.weight import Code, Weight

_VERSIONS = {"gptq": 1, "gptq_v2": 2}


def zero_points(qzeros: Tensor, bits: int, version: int) -> Tensor:
    """Version 1 stores them one too low."""
    zeros = bit_stream(qzeros, bits)
    return zeros + 1 & (1 << bits) - 1 if version == 1 else zeros


def dequantize(
    qweight: Tensor,
    qzeros: Tensor,
    scales: Tensor,
    order: Tensor | None = None,
    *,
    bits: int,
    group: int,
    version: int,
) -> Tensor:
    codes = reordered(bit_stream(qweight, bits, -2), order, 0)
    return scaled(codes, scales, zero_points(qzeros, bits, version), tile=(group, 1)).T


def read(layer: Layer, settings: Settings) -> Weight | None:
    if not layer.has(".qweight", ".qzeros", ".scales", ".B"):  # Marlin's layout has the last.
        return None
    settings = _with_overrides(settings, layer.name)
    is_marlin = settings.get("is_marlin_format")
    layout = one_of(
        _VERSIONS,
        settings,
        "checkpoint_format",
        "marlin" if is_marlin else settings.get("format", "gptq"),
    )
    n, k = layer.matrix
    bits, group = one_of((2, 3, 4, 8), settings, "bits"), group_size(settings, k, 128)
    layer.take("qweight", ".qweight", [k * bits // 32, n], WORDS)
    layer.take("qzeros", ".qzeros", [ceil_div(k, group), n * bits // 32], WORDS)
    layer.take("scales", ".scales", [ceil_div(k, group), n], FLOATS)
    if settings.get("desc_act") and not settings.get("static_groups") and group < k:
        layer.checked(".g_idx", [k], WORDS)  # Without it the groups would pass for regular.
    return layer.weight(
        Code.of(dequantize, bits=bits, group=group, version=_VERSIONS[layout]),
        Code.of(reordered) if layer.take_order(".g_idx", group) else None,
    )


def _with_overrides(settings: Settings, module: str) -> Settings:
    """GPTQModel gives some modules settings of their own. A pattern after "-:" excludes them."""
    for pattern, overrides in (settings.get("dynamic") or {}).items():
        if not pattern.startswith("-:") and re.match(pattern.removeprefix("+:"), module):
            return {**settings, **overrides}
    return settings
