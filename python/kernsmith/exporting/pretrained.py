"""A model from `from_pretrained`, which is one descriptor already."""

import json
import warnings
from typing import Any

import torch
from torch import Tensor

from kernsmith._options import kind_of
from kernsmith.exporting.tracing import Traced

_INPUTS = ("input_ids", "attention_mask", "position_ids")  # In the order of `forward`.


def traced_already(runner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Traced:
    """With examples, the program takes just those. With none, it takes a cache too."""
    examples = dict(zip(_INPUTS, args, strict=False)) | kwargs
    if examples.get("use_cache") is False:
        del examples["use_cache"]
    examples = {name: x for name, x in examples.items() if x is not None}
    if len(args) > len(_INPUTS) or examples.keys() - set(_INPUTS):
        raise TypeError(f"a pretrained model's export takes only {', '.join(_INPUTS)}")
    if examples and "input_ids" not in examples:
        raise TypeError("the example inputs lack input_ids")
    for name, example in examples.items():
        if not isinstance(example, Tensor):
            raise TypeError(f"{name} must be a tensor, not {kind_of(example)}")

    descriptor, constants = runner.describe({name: x.dtype for name, x in examples.items()})
    dtypes = {each["name"]: each["dtype"] for each in json.loads(descriptor)["inputs"]}
    weights = {name: _tensor(x).view(getattr(torch, dtypes[name])) for name, x in constants.items()}
    return Traced(descriptor, weights, [])


def _tensor(array: Any) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.as_tensor(array)
