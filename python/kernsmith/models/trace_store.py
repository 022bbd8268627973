"""Keeps what is learnt by building or tracing a model, so that the next process does neither."""

import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
import transformers

from kernsmith import _core
from kernsmith.models.checkpoints.weight import Weight
from kernsmith.models.trace import Recipe, Trace, Variant


def find_trace(recipe: Recipe, weights: Mapping[str, Weight], variant: Variant, db: str) -> Trace:
    def make() -> str:
        from kernsmith.models.tracing import trace  # It is slow to import, and seldom needed.

        descriptor, *summary = trace(recipe, weights, variant)
        return f"{json.dumps(summary)}\n{descriptor}"

    inputs = [f"{recipe.dtype} {recipe.activations} {variant}"]
    inputs += [f"{parameter} {list(x.stored)} {x.form}" for parameter, x in weights.items()]
    summary, _, descriptor = find_or_make(db, recipe.config, inputs, make).partition("\n")
    return Trace(descriptor, *json.loads(summary))


def find_or_make(
    db: str, config: transformers.PreTrainedConfig, inputs: list[str], make: Callable[[], str]
) -> str:
    """The key covers the code that writes and reads the text, so a stale one is never found."""
    settings = {k: v for k, v in config.to_dict().items() if k != "_name_or_path"}
    versions = _core.__version__, _source_hash(), torch.__version__, transformers.__version__
    key = "\n".join([*versions, json.dumps(settings, sort_keys=True, default=str), *inputs])
    if (text := _core.find_trace(db, key)) is None:
        _core.put_trace(db, key, text := make())
    return text


@functools.cache
def _source_hash() -> str:
    """A checkout's dequantisers and translations change while its version does not."""
    package = Path(__file__).parent.parent
    files = sorted(x for part in ("models", "backend") for x in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
