"""float8 weights, with a scale for the tensor, for each row or for each block."""

import torch

from kernsmith.models.checkpoints.quantized.layer import (
    BYTES,
    FLOAT8,
    FLOATS,
    Layer,
    Settings,
    block_size,
    ceil_div,
)
from kernsmith.models.checkpoints.unpacking import scaled
from kernsmith.models.checkpoints.weight import Code, Weight


def read(layer: Layer, settings: Settings) -> Weight | None:
    if not (layer.has_codes() or layer.has(".weight_scale", ".weight_scale_inv")):
        return None
    n, k = layer.matrix
    layer.take("codes", ".weight", [n, k], FLOAT8)
    # Both are factors, whatever the second's name suggests.
    is_plain = layer.has(".weight_scale") or settings["quant_method"] == "fbgemm_fp8"
    suffix = ".weight_scale" if is_plain else ".weight_scale_inv"
    if layer[suffix].numel() == 1:
        tile = n, k
    elif settings.get("weight_block_size"):
        tile = block_size(settings, "weight_block_size")
    else:
        tile = 1, k
    tiles = ceil_div(n, tile[0]), ceil_div(k, tile[1])
    scale = layer.checked(suffix, tiles, (*FLOATS, *BYTES, torch.float8_e8m0fnu))
    layer.add("scale", suffix, scale.view(torch.uint8) if scale.itemsize == 1 else scale)
    return layer.weight(Code.of(scaled, tile=tile))
