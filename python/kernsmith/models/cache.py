"""Keys and values with room to grow, which a program writes in place."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

_LEAST_CAPACITY = 256


class GrowingLayer(DynamicLayer):  # type: ignore[misc]
    """The first `length` tokens of two tensors of [batch, heads, capacity, features]."""

    is_initialized = True

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        self.tensors = keys, values
        self.length = keys.shape[2]
        self.device, self.dtype = keys.device, keys.dtype

    @property
    def keys(self) -> Tensor:
        return self.tensors[0][:, :, : self.length]

    @property
    def values(self) -> Tensor:
        return self.tensors[1][:, :, : self.length]

    def get_seq_length(self) -> int:
        return self.length

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        total = self.length + keys.shape[2]
        if total > self.tensors[0].shape[2] or not self.length:
            self.reallocate(len(keys), total)
        for tensor, states in zip(self.tensors, (keys, values), strict=True):
            tensor[:, :, self.length : total] = states
        self.length = total
        return self.keys, self.values

    def reset(self) -> None:
        self.length = 0

    def crop(self, tokens_to_remove: int) -> None:
        if tokens_to_remove > 0:
            raise ValueError(f"crop was given {tokens_to_remove}: to remove n tokens, give -n")
        self.length = max(self.length + int(tokens_to_remove), 0)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def batch_select_indices(self, indices: Tensor) -> None:
        self._replace(lambda filled: filled[indices])

    def batch_repeat_interleave(self, repeats: int) -> None:
        self._replace(lambda filled: filled.repeat_interleave(repeats, dim=0))

    def reallocate(self, batch: int, capacity: int) -> None:
        self._replace(lambda x: x if self.length else x.new_empty(batch, *x.shape[1:]), capacity)

    def _replace(self, change: Callable[[Tensor], Tensor], capacity: int | None = None) -> None:
        def changed(filled: Tensor) -> Tensor:
            batch, heads, length, features = (filled := change(filled)).shape
            room = filled.new_empty(batch, heads, capacity or self.tensors[0].shape[2], features)
            room[:, :, :length] = filled
            return room

        self.tensors = changed(self.keys), changed(self.values)


class CacheLayout:
    """What one model's caches look like."""

    def __init__(
        self, sizes: Sequence[Sequence[int]], dtype: torch.dtype, device: torch.device, context: int
    ) -> None:
        self._sizes, self._dtype, self._device, self._context = sizes, dtype, device, context

    def prepare(self, cache: Cache, batch: int, new: int) -> list[GrowingLayer]:
        """Gives the cache layers of ours, with room for the new tokens."""
        layers: list[Any] = cache.layers
        if not layers or type(layers[0]) is not GrowingLayer:
            cache.layers = layers = self._adopt(cache, batch)
        past, (held, _, capacity, _) = layers[0].length, layers[0].tensors[0].shape
        if past and held != batch:
            raise ValueError(f"the cache has {held} sequence(s), but the input has {batch}")
        if past + new > self._context:
            raise ValueError(
                f"{past} past and {new} new tokens are more than the model's context of "
                f"{self._context}: shorten the input, or generate fewer tokens"
            )
        if held != batch or not past + new <= capacity <= self._context:
            doubled = max(1 << (past + new - 1).bit_length(), _LEAST_CAPACITY)
            for layer in layers:
                layer.reallocate(batch, min(doubled, self._context))
        return layers

    def _adopt(self, cache: Cache, batch: int) -> list[GrowingLayer]:
        if type(cache) is not DynamicCache or cache.offloading:
            kind = "an offloaded cache" if cache.offloading else f"a {type(cache).__name__}"
            raise ValueError(f"the model grows its own cache: give a DynamicCache, not {kind}")
        if length := cache.get_seq_length():
            held = [x for layer in cache.layers for x in (layer.keys, layer.values)]
            if [[x.shape[1], x.shape[3]] for x in held] != list(map(list, self._sizes)):
                raise ValueError(
                    "the cache's layers or heads do not match this model's: "
                    "give a cache that it filled, or an empty one"
                )
            # A layer with a sliding window has dropped tokens that no later one sees.
            tensors = [
                torch.nn.functional.pad(x.detach(), (0, 0, length - x.shape[2], 0))
                .to(self._device, self._dtype)
                .contiguous()
                for x in held
            ]
        else:
            options: dict[str, Any] = {"dtype": self._dtype, "device": self._device}
            tensors = [torch.empty(batch, heads, 0, size, **options) for heads, size in self._sizes]
        return list(map(GrowingLayer, tensors[::2], tensors[1::2]))
