"""A transformers model with no weights."""

import contextlib
import copy
import threading
from collections.abc import Iterator

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel
from transformers.modeling_utils import local_torch_dtype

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


def build_empty_model(config: PreTrainedConfig, dtype: torch.dtype) -> PreTrainedModel:
    """It has a copy of the config, since building it changes that."""
    with _DEFAULT_DTYPE, torch.device("meta"):
        return AutoModelForCausalLM.from_config(copy.deepcopy(config), dtype=dtype).eval()
