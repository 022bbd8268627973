"""Rounds a layer's input where a compressed-tensors scheme says so, as transformers does."""

import torch
from torch import Tensor

from kernsmith.models.checkpoints.quantized.layer import (
    FLOAT8,
    FLOATS,
    Layer,
    Settings,
    group_size,
    one_of,
)
from kernsmith.models.checkpoints.unpacking import reordered
from kernsmith.models.checkpoints.weight import Code

_RANGES = {torch.int8: (-128, 127), torch.float8_e4m3fn: (-448, 448)}


def rounded(
    x: Tensor,
    input_scale: Tensor | None = None,
    input_zero: Tensor | None = None,
    order: Tensor | None = None,
    *,
    dtype: torch.dtype,
    group: int | None,
    is_symmetric: bool,
) -> Tensor:
    """Without a stored scale, each group of a row finds its own, or with no groups, all of x."""
    low, high = _RANGES[dtype]

    def to_codes(values: Tensor) -> Tensor:
        values = values.clamp(low, high)
        return (values if dtype.is_floating_point else values.round()).to(dtype)

    groups = torch.unflatten(x.float(), -1, (-1, group or x.shape[-1]))
    scale, zero = (None if each is None else each[..., None] for each in (input_scale, input_zero))
    if scale is None:
        dims = [-1] if group else list(range(groups.ndim))
        if is_symmetric:
            span = 2 * groups.abs().amax(dims, keepdim=True)
        else:
            least = groups.amin(dims, keepdim=True).clamp(max=0)
            span = groups.amax(dims, keepdim=True).clamp(min=0) - least
        scale = torch.where(span == 0, 1, span / (high - low))
        zero = None if is_symmetric else to_codes(low - least / scale)
    if zero is None:
        levels = to_codes(groups / scale).float()
    else:
        levels = to_codes(groups / scale + zero.float()).float() - zero.float()
    return reordered((levels * scale).flatten(-2).to(x.dtype), order)


def read(layer: Layer, scheme: Settings | None) -> Code | None:
    """Inputs of fewer bits, or under MX's exponents, are left as they are, which loses less."""
    if not scheme or scheme.get("num_bits") != 8 or "uint8" in str(scheme.get("scale_dtype")):
        return None
    _, k = layer.matrix
    is_symmetric = scheme.get("symmetric", True)
    strategies = ("tensor", "token", "group") if scheme.get("dynamic") else ("tensor",)
    strategy = one_of(strategies, scheme, "strategy")
    if not scheme.get("dynamic"):
        layer.take("input_scale", ".input_scale", [1], FLOATS)
        if not is_symmetric:
            layer.take("input_zero", ".input_zero_point", [1], (torch.int8, *FLOAT8))
    group = group_size(scheme, k) if strategy == "group" else k if strategy == "token" else None
    if k % (group or k):
        raise ValueError(f"the {k} inputs of {layer.name} do not make groups of {group}")
    is_float = one_of(("int", "float"), scheme, "type") == "float"
    dtype = torch.float8_e4m3fn if is_float else torch.int8
    return Code.of(rounded, dtype=dtype, group=group, is_symmetric=is_symmetric)
