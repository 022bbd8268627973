"""A transformers model with no weights."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel

# Their factor stretches the context, which `max_position_embeddings` need not say.
_STRETCHING = ("linear", "dynamic", "yarn")


def build_skeleton(config: PreTrainedConfig, dtype: torch.dtype) -> PreTrainedModel:
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def context_of(config: PreTrainedConfig) -> int:
    """The most tokens in a sequence."""
    stated: int | None = getattr(config, "max_position_embeddings", None)
    if stated is None:
        raise NotImplementedError(f"a {config.model_type} config has no max_position_embeddings")
    rope: dict[str, Any] = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") not in _STRETCHING:
        return stated
    return max(stated, int(rope.get("original_max_position_embeddings", stated) * rope["factor"]))
