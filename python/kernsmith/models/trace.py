"""What tracing a model takes and gives, and how the store keeps that for the next process."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
import transformers

from kernsmith import _core
from kernsmith.models.checkpoints.weight import Weight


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
    uncached_inputs: tuple[
        tuple[str, torch.dtype], ...
    ] = ()  # If it has these alone, and no cache.


class Trace(NamedTuple):
    descriptor: str
    constants: list[str]
    cached: list[tuple[int, int]]  # The heads and features of the cache's tensors, in order.
    can_split: bool  # Whether a prompt in several calls gives what it would in one.


def cache_names(layer: int) -> tuple[str, str]:
    return f"keys.{layer}", f"values.{layer}"


def find_or_trace(
    recipe: Recipe, weights: Mapping[str, Weight], variant: Variant, db: str
) -> Trace:
    key = _key(recipe, weights, variant)
    if text := _core.find_trace(db, key):
        summary, _, descriptor = text.partition("\n")
        return Trace(descriptor, *json.loads(summary))

    from kernsmith.models.tracing import trace  # It is slow to import, and seldom needed.

    made = trace(recipe, weights, variant)
    _core.put_trace(db, key, f"{json.dumps(made[1:])}\n{made.descriptor}")
    return made


def _key(recipe: Recipe, weights: Mapping[str, Weight], variant: Variant) -> str:
    config = {k: v for k, v in recipe.config.to_dict().items() if k != "_name_or_path"}
    lines = [
        f"{_core.__version__} {_our_code()} {torch.__version__} {transformers.__version__}",
        f"{recipe.dtype} {recipe.activations} {variant}",
        json.dumps(config, sort_keys=True, default=str),
    ]
    for parameter, x in weights.items():
        types = [(name, tensor.dtype, *tensor.shape) for name, tensor in x.stored.items()]
        lines.append(f"{parameter} {types} {x.decode} {x.prepare_input} {x.is_quantized}")
    return "\n".join(lines)


@functools.cache
def _our_code() -> str:
    """A checkout's decoders and translations change while its version does not."""
    package = Path(__file__).parent.parent
    files = sorted(x for part in ("models", "backend") for x in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
