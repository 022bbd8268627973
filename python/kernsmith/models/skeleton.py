"""A transformers model with no weights."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel
from transformers.modeling_utils import local_torch_dtype

# Their factor stretches the context, which `max_position_embeddings` need not say.
_STRETCHING = ("linear", "dynamic", "yarn")
# The default dtype is the process's, and transformers changes it while it builds a model.
_DEFAULT_DTYPE = threading.RLock()


@contextlib.contextmanager
def usual_defaults() -> Iterator[None]:
    """A trace is stored for all devices and callers, so no setting of this one may reach it."""
    with (
        _DEFAULT_DTYPE,
        local_torch_dtype(torch.float32),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
    ):
        yield


def build_skeleton(config: PreTrainedConfig, dtype: torch.dtype) -> PreTrainedModel:
    with _DEFAULT_DTYPE, torch.device("meta"):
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
