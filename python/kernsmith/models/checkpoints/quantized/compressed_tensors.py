"""compressed-tensors: a scheme for each group of modules, with N x K codes that may be packed."""

import re
from typing import Any

import torch
from torch import Tensor

from kernsmith.models.checkpoints.quantized import inputs
from kernsmith.models.checkpoints.quantized.layer import (
    BYTES,
    FLOAT8,
    FLOATS,
    WORDS,
    Layer,
    Settings,
    block_size,
    ceil_div,
    group_size,
    one_of,
)
from kernsmith.models.checkpoints.unpacking import (
    bit_stream,
    e2m1,
    fields,
    reordered,
    scale_values,
    scaled,
)
from kernsmith.models.checkpoints.weight import Code, Weight

Tile = tuple[int, int]


def dequantize_packed(
    packed: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    order: Tensor | None = None,
    *,
    bits: int,
    tile: Tile,
    k: int | None = None,
    straddles: bool = True,
) -> Tensor:
    """Before release 0.18, no field straddled two words. Zero points are packed along N."""

    def signed(words: Tensor, dim: int) -> Tensor:
        if straddles:
            return bit_stream(words, bits, dim) - (1 << bits - 1)
        whole = fields(words, bits, dim).narrow(dim, 0, 32 // bits)
        return whole.flatten(dim - 1, dim) - (1 << bits - 1)

    if zero is not None and zero.dtype == torch.int32:
        zero = signed(zero, -2)[: scale.shape[0]]
    return scaled(reordered(signed(packed, -1)[:, :k], order), scale, zero, tile=tile)


def dequantize_plain(
    codes: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    order: Tensor | None = None,
    *,
    tile: Tile,
) -> Tensor:
    return scaled(reordered(codes, order), scale, zero, tile=tile)


def dequantize_fp4(
    packed: Tensor,
    scale: Tensor,
    global_scale: Tensor | None = None,
    order: Tensor | None = None,
    *,
    tile: Tile,
) -> Tensor:
    if global_scale is not None:
        scale = scale_values(scale) / global_scale
    return scaled(reordered(e2m1(packed), order), scale, tile=tile)


def _read_packed(layer: Layer, weights: Settings, tile: Tile, tiles: Tile) -> Code:
    n, k = layer.matrix
    bits = one_of(range(1, 9), weights, "num_bits")

    def words(count: int, straddles: bool) -> int:
        return ceil_div(count * bits, 32) if straddles else ceil_div(count, 32 // bits)

    straddles = layer[".weight_packed"].numel() != n * words(k, False) or 32 % bits == 0
    layer.take("packed", ".weight_packed", [n, words(k, straddles)], WORDS)
    layer.take("scale", ".weight_scale", tiles, FLOATS)
    if not weights.get("symmetric", True):
        is_packed = layer[".weight_zero_point"].dtype == torch.int32
        shape = (words(tiles[0], straddles), tiles[1]) if is_packed else tiles
        layer.take("zero", ".weight_zero_point", shape, (*WORDS, torch.int8))
    return Code.of(dequantize_packed, bits=bits, tile=tile, k=k, straddles=straddles)


def _read_plain(layer: Layer, weights: Settings, tile: Tile, tiles: Tile) -> Code:
    codes = torch.int8, *FLOAT8
    layer.take("codes", ".weight", layer.matrix, codes)
    layer.take("scale", ".weight_scale", tiles, (*FLOATS, *BYTES))
    if not weights.get("symmetric", True):
        layer.take("zero", ".weight_zero_point", tiles, codes)
    return Code.of(dequantize_plain, tile=tile)


def _read_fp4(layer: Layer, weights: Settings, tile: Tile, tiles: Tile) -> Code:
    n, k = layer.matrix
    layer.take("packed", ".weight_packed", [n, k // 2], BYTES)
    layer.take("scale", ".weight_scale", tiles, (*FLOAT8, *BYTES))
    if weights["strategy"] == "tensor_group":
        layer.take("global_scale", ".weight_global_scale", [1], FLOATS)
    return Code.of(dequantize_fp4, tile=tile)


_FORMATS = {
    "pack-quantized": _read_packed,
    "int-quantized": _read_plain,
    "float-quantized": _read_plain,
    "naive-quantized": _read_plain,
    "mxfp8-quantized": _read_plain,
    "mxfp4-pack-quantized": _read_fp4,
    "nvfp4-pack-quantized": _read_fp4,
}


def read(layer: Layer, settings: Settings) -> Weight | None:
    _refuse_other_changes(settings)
    if not (layer.has_codes() or layer.has(".weight_packed", ".weight_scale")):
        return None
    scheme = _scheme(settings, layer.name)
    read_format = _FORMATS[one_of(_FORMATS, scheme, "format", settings.get("format"))]
    n, k = layer.matrix
    tile = _tile(scheme["weights"], n, k)
    tiles = ceil_div(n, tile[0]), ceil_div(k, tile[1])
    dequantize = read_format(layer, scheme["weights"], tile, tiles)
    # With the order "weight", or "static", the columns were put back before they were stored.
    if scheme["weights"].get("actorder") in ("group", "dynamic", True):
        layer.checked(".weight_g_idx", [k], (*WORDS, torch.int64))
    is_reordered = tiles[1] > 1 and layer.take_order(".weight_g_idx", tile[1])
    rounding = inputs.read(layer, scheme.get("input_activations"))
    return layer.weight(dequantize, rounding or (Code.of(reordered) if is_reordered else None))


def _refuse_other_changes(settings: Settings) -> None:
    one_of(["dense"], settings.get("sparsity_config") or {}, "format", "dense")
    for transform in (settings.get("transform_config") or {}).get("config_groups", {}).values():
        for use in transform.get("apply", []):  # Those of weights were made before quantising.
            one_of(["weight_input", "weight_output"], use, "location")


def _scheme(settings: Settings, module: str) -> Settings:
    """A target that names the module outranks a pattern, and that outranks a class."""
    groups = (settings.get("config_groups") or {}).values()
    schemes: dict[str, Any] = {
        target: scheme for scheme in groups if scheme.get("weights") for target in scheme["targets"]
    }
    patterns = sorted(x for x in schemes if x.startswith("re:") and re.match(x[3:], module))
    kind = "Embedding" if "embed_tokens" in module else "Linear"
    for target in (module, *patterns, kind):
        if target in schemes:
            return dict(schemes[target])
    raise ValueError(f"{module} is quantised, but no group of the quantization_config targets it")


def _tile(weights: Settings, n: int, k: int) -> Tile:
    match one_of(("tensor", "channel", "group", "tensor_group", "block"), weights, "strategy"):
        case "tensor":
            return n, k
        case "channel":
            return 1, k
        case "block":
            return block_size(weights, "block_structure")
    return 1, group_size(weights, k)
