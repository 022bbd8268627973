"""`kernsmith.from_pretrained`."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers import PreTrainedModel

from kernsmith._options import FilePath
from kernsmith.backend.options import read_options
from kernsmith.models.checkpoints.sources import generation_config_of, open_checkpoint
from kernsmith.models.empty_model import build_empty_model
from kernsmith.models.model import attach
from kernsmith.models.parameters import find_weights
from kernsmith.models.runner import Runner
from kernsmith.models.trace import Recipe, Variant

_DTYPES = {name: getattr(torch, name) for name in ("float32", "bfloat16", "float16")}
_OF_THE_HUB = ("revision", "token", "cache_dir", "local_files_only")


def from_pretrained(
    name_or_path: FilePath,
    gguf_file: str | None = None,
    device: str | int | torch.device | None = None,
    dtype: torch.dtype | str | None = None,
    activations: str | None = None,
    **options: Any,
) -> PreTrainedModel:
    """Loads a language model from the hub, a folder or a GGUF file, with its weights still packed.

    The result is transformers' own model, whose forward is one program. `activations="int8"`
    quantises what meets a quantised weight. `options` are those of the `torch.compile` backend,
    and transformers' `revision`, `token`, `cache_dir` and `local_files_only`.
    """
    if activations not in (None, "int8"):
        raise ValueError(f"activations is {activations!r}, not None or 'int8'")
    hub = {name: options.pop(name) for name in _OF_THE_HUB if name in options}
    for theirs, ours in {"torch_dtype": "dtype", "device_map": "device"}.items():
        if theirs in options:
            raise ValueError(f"unknown option {theirs!r}; give {ours}")
    chosen = read_options(None, options)
    target = _target(device, chosen.simulate)
    source = os.fspath(name_or_path)
    try:
        checkpoint = open_checkpoint(source, gguf_file, hub)
        config = checkpoint.config
        recipe = Recipe(config, _dtype(dtype, config.dtype, target), activations)
        weights = find_weights(checkpoint, chosen.db)
    except ValueError as error:
        place = os.path.join(source, gguf_file) if gguf_file else source
        if place in str(error):
            raise
        raise ValueError(f"{place}: {error}") from error

    runner = Runner(recipe, weights, checkpoint.files, target, chosen)
    # Importing and building the model take as long as making a program from a warm store, which
    # needs no interpreter.
    with ThreadPoolExecutor(1) as pool:
        empty_model = pool.submit(build_empty_model, config, recipe.dtype)
        runner.compiled(Variant())
    model = empty_model.result()
    model.generation_config = generation_config_of(source, hub) or model.generation_config
    model.generation_config.cache_implementation = None
    model.name_or_path = model.config.name_or_path = source
    attach(model, runner)
    return model


def _target(device: str | int | torch.device | None, simulate: bool) -> str:
    if device is None:
        device = "cuda" if not simulate and torch.cuda.is_available() else "cpu"
    if str(device).partition(":")[0] == "sim":
        return str(device)
    if not isinstance(device, int) and str(device).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device is {device!r}, not 'cpu', 'cuda' or 'sim'")
    place = torch.device(device)
    if place.type == "cpu":
        return "sim" if simulate else "cpu"
    if not torch.cuda.is_available():
        raise RuntimeError(f"device is {device!r}, but PyTorch finds no GPU")
    return f"cuda:{torch.cuda.current_device() if place.index is None else place.index}"


def _dtype(asked: torch.dtype | str | None, saved: torch.dtype | None, target: str) -> torch.dtype:
    if asked in (None, "auto"):
        if not target.startswith("cuda"):
            return torch.float32
        # Some models' activations overflow float16, and a GGUF file does not say which.
        return saved if saved and saved in _DTYPES.values() else torch.bfloat16
    if (name := str(asked).removeprefix("torch.")) not in _DTYPES:
        raise ValueError(f"dtype is {asked!r}, not one of {', '.join(_DTYPES)}")
    chosen: torch.dtype = _DTYPES[name]
    return chosen
