"""What tracing a model takes and gives, and how the store keeps that for the next process."""

import copy
import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
import transformers

from kernsmith import _core
from kernsmith.models.checkpoints.weight import Weight
from kernsmith.models.skeleton import build_skeleton, usual_defaults


@dataclass(frozen=True)
class Recipe:
    config: transformers.PreTrainedConfig
    dtype: torch.dtype
    activations: str | None

    @property
    def cache_dtype(self) -> torch.dtype:
        return torch.float16 if self.activations else self.dtype


class Variant(NamedTuple):
    """Each is a program of its own, made when it is first needed."""

    takes_embeddings: bool = False
    gives_hidden_states: bool = False
    only_embeds: bool = False
    reads_positions: bool = True  # Or else it counts them as its model does.
    uncached_inputs: tuple[
        tuple[str, torch.dtype], ...
    ] = ()  # If it has these alone, and no cache.


class Parameter(NamedTuple):
    shape: tuple[int, ...]
    identity: int  # Equal for those that are tied.
    saved_name: str  # Checkpoints keep a name that transformers has since changed.


class Trace(NamedTuple):
    descriptor: str
    constants: list[str]
    cached: list[tuple[int, int]]  # The heads and features of the cache's tensors, in order.
    can_split: bool  # Whether a prompt in several calls gives what it would in one.


def cache_names(layer: int) -> tuple[str, str]:
    return f"keys.{layer}", f"values.{layer}"


def find_parameters(config: transformers.PreTrainedConfig, db: str) -> dict[str, Parameter]:
    def survey() -> str:
        model = build_skeleton(copy.deepcopy(config), torch.float32)
        tensors, saved_name = model.state_dict(keep_vars=True), _saved_names(model)
        return json.dumps({k: (tuple(x.shape), id(x), saved_name(k)) for k, x in tensors.items()})

    found = json.loads(_kept(db, config, ["parameters"], survey))
    return {name: Parameter(tuple(shape), *rest) for name, (shape, *rest) in found.items()}


def _saved_names(model: transformers.PreTrainedModel) -> Callable[[str], str]:
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightRenaming, apply_renamings

    changes = reversed(get_model_conversion_mapping(model, add_legacy=False))
    back = [each.reverse_transform() for each in changes if isinstance(each, WeightRenaming)]
    return lambda name: apply_renamings(name, back)


def find_trace(recipe: Recipe, weights: Mapping[str, Weight], variant: Variant, db: str) -> Trace:
    def make() -> str:
        from kernsmith.models.tracing import trace  # It is slow to import, and seldom needed.

        with usual_defaults():
            descriptor, *summary = trace(recipe, weights, variant)
        return f"{json.dumps(summary)}\n{descriptor}"

    lines = [f"{recipe.dtype} {recipe.activations} {variant}"]
    lines += [f"{parameter} {list(x.stored)} {x.form}" for parameter, x in weights.items()]
    summary, _, descriptor = _kept(db, recipe.config, lines, make).partition("\n")
    return Trace(descriptor, *json.loads(summary))


def _kept(
    db: str, config: transformers.PreTrainedConfig, inputs: list[str], make: Callable[[], str]
) -> str:
    settings = {k: v for k, v in config.to_dict().items() if k != "_name_or_path"}
    versions = f"{_core.__version__} {_our_code()} {torch.__version__} {transformers.__version__}"
    key = "\n".join([versions, json.dumps(settings, sort_keys=True, default=str), *inputs])
    if (text := _core.find_trace(db, key)) is None:
        _core.put_trace(db, key, text := make())
    return text


@functools.cache
def _our_code() -> str:
    """A checkout's dequantisers and translations change while its version does not."""
    package = Path(__file__).parent.parent
    files = sorted(x for part in ("models", "backend") for x in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
