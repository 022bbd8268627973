"""Finds each of a model's parameters in its checkpoint."""

import json
from typing import NamedTuple

import torch
from transformers import PreTrainedConfig

from kernsmith.models.checkpoints.checkpoint import Checkpoint
from kernsmith.models.checkpoints.weight import Weight
from kernsmith.models.empty_model import build_empty_model
from kernsmith.models.trace import unsupported
from kernsmith.models.trace_store import find_or_make


class _Parameter(NamedTuple):
    shape: tuple[int, ...]
    identity: int  # Equal for those that are tied.
    saved_name: str  # Checkpoints keep a name that transformers has since changed.


def find_weights(checkpoint: Checkpoint, db: str) -> dict[str, Weight]:
    config = checkpoint.config
    listed = json.loads(find_or_make(db, config, ["parameters"], lambda: _list_parameters(config)))
    parameters = {name: _Parameter(tuple(shape), *rest) for name, (shape, *rest) in listed.items()}
    if filters := [k for k, x in parameters.items() if len(x.shape) > 2 and ".experts." not in k]:
        raise unsupported(f"parameter {filters[0]!r} has more than two axes and holds no experts")
    shapes = {key: x.shape for name, x in parameters.items() for key in (name, x.saved_name)}
    stored = checkpoint.weights(shapes)
    found = {name: stored.get(name) or stored.get(x.saved_name) for name, x in parameters.items()}
    # Of parameters that are tied, a checkpoint holds one.
    tied = {each.identity: found[name] for name, each in parameters.items() if found[name]}
    weights = {name: found[name] or tied.get(x.identity) for name, x in parameters.items()}
    if missing := [checkpoint.stored_name(name) for name, x in weights.items() if not x]:
        others = f", and so are {len(missing) - 1} more" if missing[1:] else ""
        raise ValueError(f"tensor {missing[0]!r} is missing{others}")
    return {name: weight for name, weight in weights.items() if weight}


def _list_parameters(config: PreTrainedConfig) -> str:
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightRenaming, apply_renamings

    model = build_empty_model(config, torch.float32)
    changes = reversed(get_model_conversion_mapping(model, add_legacy=False))
    back = [each.reverse_transform() for each in changes if isinstance(each, WeightRenaming)]
    tensors = model.state_dict(keep_vars=True).items()
    return json.dumps({k: _Parameter(x.shape, id(x), apply_renamings(k, back)) for k, x in tensors})
