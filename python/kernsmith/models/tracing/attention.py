"""The cache, the mask and the attention that a model is traced with."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import SymInt, Tensor
from transformers import AttentionInterface, AttentionMaskInterface, Cache

from kernsmith.backend import attention
from kernsmith.models.trace import cache_names, unsupported
from kernsmith.models.tracing.recorder import Recorder

IMPLEMENTATION = "kernsmith"

# The mask already says these, or they are not about attention.
_NOT_NEEDED = {"sliding_window", "position_ids", "use_cache", "output_hidden_states", "dropout"}


class LayerIndex:
    """Stands for `layer_idx`. Only the cache can read it, and any other use fails."""

    def __init__(self, value: int) -> None:
        self.value = value

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("the layer depends on its index")

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = _refuse


class TracedCache(Cache):  # type: ignore[misc]
    """Each layer's keys and values are inputs, with room for the new tokens after the past ones."""

    def __init__(self, recorder: Recorder, dtype: torch.dtype, past: SymInt, capacity: SymInt):
        super().__init__(layers=[])
        self._recorder, self._dtype, self._past, self._capacity = recorder, dtype, past, capacity

    def get_seq_length(self, layer_idx: Any = 0) -> SymInt:
        return self._past

    def get_mask_sizes(self, query_length: SymInt, layer_idx: Any) -> tuple[Any, int]:
        return self._past + query_length, 0

    def update(self, keys: Tensor, values: Tensor, layer_idx: Any, *_: Any, **__: Any) -> Any:
        index = layer_idx.value if isinstance(layer_idx, LayerIndex) else layer_idx
        return tuple(map(self._append, cache_names(index), (keys, values)))

    def _append(self, name: str, states: Tensor) -> Tensor:
        batch, heads, new, features = states.shape
        cache = self._recorder.input(name, self._dtype, (batch, heads, self._capacity, features))
        cache.narrow(2, self._past, new).copy_(states)
        return cache.narrow(2, 0, self._past + new).to(states.dtype)


def _mask(
    *,
    batch_size: Any,
    q_length: Any,
    kv_length: Any,
    q_offset: Any,
    mask_function: Callable[..., Tensor],
    attention_mask: Tensor,
    **_: Any,
) -> Tensor:
    rows, head = torch.arange(batch_size).view(-1, 1, 1, 1), torch.zeros((), dtype=torch.int64)
    queries, keys = (torch.arange(q_length) + q_offset)[:, None], torch.arange(kv_length)
    return mask_function(rows, head, queries, keys) & attention_mask[:, None, None]


def _with_sinks(
    key: Tensor, value: Tensor, mask: Tensor, sinks: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A head's sink is the bias of one more key. It and its value are zeros, and never stored."""
    batch, _, queries, keys = mask.shape
    bias = torch.where(mask, 0.0, -torch.inf).to(key.dtype).expand(batch, len(sinks), queries, keys)
    # A view of the parameter itself could not be traced.
    last = sinks.clone().view(-1, 1, 1).to(key.dtype).expand(batch, len(sinks), queries, 1)
    return F.pad(key, (0, 0, 0, 1)), F.pad(value, (0, 0, 0, 1)), torch.cat([bias, last], -1)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    is_causal = others.pop("is_causal", getattr(module, "is_causal", True))
    if attention_mask is None or is_causal is False:
        raise unsupported("its attention is not causal, or takes no mask from transformers")
    if unknown := [k for k, v in others.items() if v is not None and k not in _NOT_NEEDED]:
        raise unsupported(f"its attention takes {', '.join(unknown)}")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if s_aux is not None:
        key, value, attention_mask = _with_sinks(key, value, attention_mask, s_aux)
    if softcap is None:
        result = F.scaled_dot_product_attention(
            query, key, value, attention_mask, scale=scale, enable_gqa=True
        )
    else:
        result = attention.CAPPED(query, key, value, attention_mask, scale, softcap)
    return result.transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, _mask)
