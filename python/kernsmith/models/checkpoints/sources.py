"""Finds a checkpoint's files, on disk or on the hub."""

import os

from transformers import AutoConfig, GenerationConfig
from transformers.utils import GENERATION_CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file, get_checkpoint_shard_files

from kernsmith.models.checkpoints.checkpoint import Checkpoint
from kernsmith.models.checkpoints.gguf import GgufCheckpoint, parts_of
from kernsmith.models.checkpoints.safetensors import SafetensorsCheckpoint


def open_checkpoint(source: str, gguf_file: str | None) -> Checkpoint:
    if gguf_file is not None:
        return GgufCheckpoint([cached_file(source, part) for part in parts_of(gguf_file)])
    if _is_file(source):
        for part in (parts := parts_of(source)):
            os.stat(part)
        return GgufCheckpoint(parts)
    return SafetensorsCheckpoint(AutoConfig.from_pretrained(source), _safetensors_files(source))


def generation_config_of(source: str) -> GenerationConfig | None:
    if _is_file(source) or not _find(source, GENERATION_CONFIG_NAME):
        return None
    return GenerationConfig.from_pretrained(source)


def _is_file(source: str) -> bool:
    return os.path.isfile(source) or (source.endswith(".gguf") and not os.path.isdir(source))


def _find(source: str, name: str) -> str | None:
    path: str | None = cached_file(
        source,
        name,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return path


def _safetensors_files(source: str) -> list[str]:
    if path := _find(source, SAFE_WEIGHTS_NAME):
        return [path]
    if index := _find(source, SAFE_WEIGHTS_INDEX_NAME):
        return list(get_checkpoint_shard_files(source, index)[0])
    raise FileNotFoundError(
        f"{source} has neither {SAFE_WEIGHTS_NAME} nor {SAFE_WEIGHTS_INDEX_NAME}; "
        "for a GGUF file in it, give gguf_file"
    )
