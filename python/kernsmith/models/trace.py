"""What tracing a model takes and gives."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import transformers

# Their factor stretches the context, which `max_position_embeddings` need not say.
_STRETCHING = ("linear", "dynamic", "yarn")


@dataclass(frozen=True)
class Recipe:
    config: transformers.PreTrainedConfig
    dtype: torch.dtype
    activations: str | None

    @property
    def cache_dtype(self) -> torch.dtype:
        return torch.float16 if self.activations else self.dtype

    @property
    def rope(self) -> dict[str, Any]:
        return getattr(self.config, "rope_parameters", None) or {}

    @property
    def context(self) -> int:
        """The most tokens in a sequence."""
        stated: int | None = getattr(self.config, "max_position_embeddings", None)
        if stated is None:
            raise NotImplementedError(
                f"the {self.config.model_type} config has no max_position_embeddings: "
                "add it to config.json, as the most tokens in a sequence"
            )
        if self.rope.get("rope_type") not in _STRETCHING:
            return stated
        original = self.rope.get("original_max_position_embeddings", stated)
        return max(stated, int(original * self.rope["factor"]))


class Variant(NamedTuple):
    """Each is a program of its own, made when it is first needed."""

    takes_embeddings: bool = False
    gives_hidden_states: bool = False
    only_embeds: bool = False
    reads_positions: bool = True  # Or else it counts them as its model does.
    # If there are any, it takes these alone, and has no cache.
    uncached_inputs: tuple[tuple[str, torch.dtype], ...] = ()


class Trace(NamedTuple):
    descriptor: str
    constants: list[str]
    cached: list[tuple[int, int]]  # The heads and features of the cache's tensors, in order.
    can_split: bool  # Whether a prompt in several calls gives what it would in one.


def unsupported(reason: str) -> NotImplementedError:
    return NotImplementedError(
        f"from_pretrained cannot compile this model, because {reason}: "
        'load it with transformers, and give it to torch.compile(backend="kernsmith")'
    )


def cache_names(layer: int) -> tuple[str, str]:
    return f"keys.{layer}", f"values.{layer}"
