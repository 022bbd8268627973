"""Finds a checkpoint's files, on disk or on the hub."""

import os
from collections.abc import Mapping
from typing import Any

from transformers import AutoConfig, GenerationConfig
from transformers.utils import (
    CONFIG_NAME,
    GENERATION_CONFIG_NAME,
    SAFE_WEIGHTS_INDEX_NAME,
    SAFE_WEIGHTS_NAME,
)
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from kernsmith.models.checkpoints.checkpoint import Checkpoint
from kernsmith.models.checkpoints.gguf import GgufCheckpoint, parts_of
from kernsmith.models.checkpoints.safetensors import SafetensorsCheckpoint

_HINT = "for a GGUF file in it, give gguf_file"

Hub = Mapping[str, Any]  # How transformers is to ask the hub.


def open_checkpoint(source: str, gguf_file: str | None, hub: Hub) -> Checkpoint:
    if source.startswith((".", os.sep)):  # No name on the hub does.
        os.stat(source)
    if gguf_file is not None:
        if os.path.isfile(source):
            raise ValueError(f"{source} is a file, so gguf_file cannot be {gguf_file!r}")
        return GgufCheckpoint([cached_file(source, part, **hub) for part in parts_of(gguf_file)])
    if _is_file(source):
        for part in (parts := parts_of(source)):
            os.stat(part)
        return GgufCheckpoint(parts)
    if not cached_file(source, CONFIG_NAME, _raise_exceptions_for_missing_entries=False, **hub):
        raise FileNotFoundError(f"{source} has no {CONFIG_NAME}; {_HINT}")
    config = AutoConfig.from_pretrained(source, **hub)
    return SafetensorsCheckpoint(config, _safetensors_files(source, hub))


def generation_config_of(source: str, hub: Hub) -> GenerationConfig | None:
    if _is_file(source) or not _find(source, GENERATION_CONFIG_NAME, hub):
        return None
    return GenerationConfig.from_pretrained(source, **hub)


def _is_file(source: str) -> bool:
    return os.path.isfile(source) or (source.endswith(".gguf") and not os.path.isdir(source))


def _find(source: str, name: str, hub: Hub) -> str | None:
    path: str | None = cached_file(
        source,
        name,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
        **hub,
    )
    return path


def _safetensors_files(source: str, hub: Hub) -> list[str]:
    if path := _find(source, SAFE_WEIGHTS_NAME, hub):
        return [path]
    if index := _find(source, SAFE_WEIGHTS_INDEX_NAME, hub):
        return list(get_checkpoint_shard_files(source, index, **hub)[0])
    raise FileNotFoundError(
        f"{source} has neither {SAFE_WEIGHTS_NAME} nor {SAFE_WEIGHTS_INDEX_NAME}; "
        f"save .bin weights as safetensors, or {_HINT}"
    )
