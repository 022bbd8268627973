"""PyTorch's fused attention ops, which differ by device, as one operation."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Graph

aten = torch.ops.aten

_KINDS = (
    "flash_attention_for_cpu",
    "flash_attention",
    "efficient_attention",
    "cudnn_attention",
)
FORWARD = tuple(getattr(aten, f"_scaled_dot_product_{kind}").default for kind in _KINDS)
BACKWARD = tuple(getattr(aten, f"_scaled_dot_product_{kind}_backward").default for kind in _KINDS)

# Their causal masks end at the last key, and the others' start at the first.
_ALIGNED_AT_THE_END = (FORWARD[1], BACKWARD[1])

# PyTorch has no attention whose scores are capped, as Gemma 2's are. This is only ever traced.
torch.library.define(
    "kernsmith::capped_attention",
    "(Tensor query, Tensor key, Tensor value, Tensor mask, float scale, float softcap) -> Tensor",
)
CAPPED = torch.ops.kernsmith.capped_attention.default


@dataclass(frozen=True)
class Settings:
    mask: Any
    is_causal: bool
    scale: Any


def read_settings(
    op: OpOverload, arguments: tuple[Any, ...], keywords: dict[str, Any], query: Tensor, key: Tensor
) -> Settings | str:
    """Or why only PyTorch's own kernel will do."""
    names = (parameter.name for parameter in op._schema.arguments)
    given = {**dict(zip(names, arguments, strict=False)), **keywords}
    is_causal = given.get("is_causal", False)
    if given.get("dropout_p", 0) != 0:
        return "random numbers come from PyTorch's generator"
    if is_causal and op in _ALIGNED_AT_THE_END and not is_same_size(query, key, -2):
        return "its causal mask is aligned with the last key"
    return Settings(given.get("attn_mask", given.get("attn_bias")), is_causal, given.get("scale"))


def is_same_size(first: Tensor, second: Tensor, axis: int) -> bool:
    """As text, since comparing symbolic sizes would add guards."""
    return str(first.size(axis)) == str(second.size(axis))


def forget_unused_results(graph: Graph) -> None:
    """All but the first serve PyTorch's backward kernels, and we compute none of them."""
    for node in (n for op in FORWARD for n in graph.find_nodes(op="call_function", target=op)):
        for item in [item for item in node.users if not item.users]:
            graph.erase_node(item)
        if all(item.args[1] == 0 for item in node.users):
            node.meta["val"] = node.meta["val"][:1]


def gradients(op: OpOverload, *arguments: Any, **keywords: Any) -> Any:
    """A backward op as products. It works the softmax out again, so nothing of it is saved."""
    settings = read_settings(op, arguments, keywords, *arguments[1:3])
    if isinstance(settings, str):
        return NotImplemented
    dtype, heads = arguments[1].dtype, arguments[2].size(-3)
    wide = torch.promote_types(dtype, torch.float32)
    gradient, query, key, value = (x.to(wide) for x in arguments[:4])
    key, value = (x.repeat_interleave(query.size(-3) // heads, -3) for x in (key, value))
    scale = query.size(-1) ** -0.5 if settings.scale is None else settings.scale

    scores = query @ key.mT * scale
    if settings.mask is not None:
        scores = scores + settings.mask
    if settings.is_causal:
        rows, columns = (torch.arange(size, device=key.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows[:, None], -torch.inf)
    weights = aten._safe_softmax(scores, -1)
    of_weights = gradient @ value.mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))

    by_query_head = (of_scores.mT @ query * scale, weights.mT @ gradient)
    shared = (x.unflatten(-3, (heads, -1)).sum(-3) for x in by_query_head)
    results = tuple(x.to(dtype) for x in (of_scores @ key * scale, *shared))
    if len(op._schema.returns) == len(results):
        return results
    mask = settings.mask
    return *results, None if mask is None else of_scores.sum_to_size(mask.shape).to(mask.dtype)
