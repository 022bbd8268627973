"""bitsandbytes: NF4 and FP4, whose blocks run on from row to row, and LLM.int8()'s weights."""

import json
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kernsmith.backend.libraries.bitsandbytes import blockwise, nibbles
from kernsmith.models.checkpoints.quantized.layer import (
    BYTES,
    FLOATS,
    Layer,
    Settings,
    ceil_div,
    one_of,
)
from kernsmith.models.checkpoints.weight import Code, Weight


def dequantize_4bit(
    packed: Tensor,
    levels: Tensor,
    absmax: Tensor,
    nested_levels: Tensor | None = None,
    nested_absmax: Tensor | None = None,
    nested_offset: Tensor | None = None,
    *,
    block: int,
    nested_block: int,
    count: int | None = None,
) -> Tensor:
    if nested_levels is not None and nested_absmax is not None and nested_offset is not None:
        absmax = blockwise(absmax, nested_absmax, nested_levels, nested_block) + nested_offset
    return blockwise(nibbles(packed)[:count], absmax, levels, block)


def dequantize_int8(codes: Tensor, absmax: Tensor) -> Tensor:
    return codes * (absmax.float() / 127)


def read(layer: Layer, settings: Settings) -> Weight | None:
    if not (layer.has_codes() or layer.has(".SCB", ".weight.absmax", ".weight.quant_map")):
        return None
    return _read_int8(layer) if settings.get("load_in_8bit") else _read_4bit(layer, settings)


def _read_int8(layer: Layer) -> Weight:
    if layer.has(".weight_format") and layer[".weight_format"].any():
        raise ValueError(f"the tensor {layer.name}.weight_format says that it is tiled for a GPU")
    layer.take("codes", ".weight", layer.matrix, [torch.int8])
    layer.take("absmax", ".SCB", [layer.shape[0], 1], FLOATS)
    return layer.weight(Code.of(dequantize_int8))


def _read_4bit(layer: Layer, settings: Settings) -> Weight:
    kind = one_of(("nf4", "fp4"), settings, "bnb_4bit_quant_type", "fp4")
    state = _state(layer, f".weight.quant_state.bitsandbytes__{kind}", layer.shape)
    count, storage = math.prod(layer.shape), layer[".weight"].dtype
    block, nested_block = state["blocksize"], state.get("nested_blocksize", 0)
    packed = layer.checked(".weight", [ceil_div(count, 2 * storage.itemsize)], [storage])
    layer.add("packed", ".weight", packed.view(torch.uint8))
    layer.take("levels", ".weight.quant_map", [16], FLOATS)
    blocks = ceil_div(count, block)
    layer.take("absmax", ".weight.absmax", [blocks], BYTES if nested_block else FLOATS)
    if nested_block:
        layer.take("nested_levels", ".weight.nested_quant_map", [256], FLOATS)
        layer.take(
            "nested_absmax", ".weight.nested_absmax", [ceil_div(blocks, nested_block)], FLOATS
        )
        offset = torch.tensor([state["nested_offset"]], dtype=torch.float32, device=packed.device)
        layer.add("nested_offset", ".weight.nested_offset", offset)
    return layer.weight(
        Code.of(dequantize_4bit, block=block, nested_block=nested_block, count=count)
    )


def _state(layer: Layer, suffix: str, shape: Sequence[int]) -> dict[str, Any]:
    """It is JSON, in a tensor of bytes."""
    text = layer.checked(suffix, [layer[suffix].numel()], BYTES).numpy().tobytes()
    try:
        state: dict[str, Any] = json.loads(text)
        sizes = state["blocksize"], state.get("nested_blocksize", 1)
        is_sound = state["shape"] == list(shape) and all(type(n) is int and n > 0 for n in sizes)
        is_sound &= "nested_blocksize" not in state or math.isfinite(state["nested_offset"])
    except (ValueError, KeyError, TypeError):
        is_sound = False
    if not is_sound:
        raise ValueError(
            f"the tensor {layer.name}{suffix} describes no weight of shape {list(shape)}: "
            f"{text[:200]!r}"
        )
    return state
