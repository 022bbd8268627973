"""What every kind of checkpoint gives for a model."""

from collections.abc import Mapping
from typing import Protocol

from transformers import PreTrainedConfig

from kernsmith.models.checkpoints.mapping import MappedFiles
from kernsmith.models.checkpoints.weight import Weight

Shapes = Mapping[str, tuple[int, ...]]


class Checkpoint(Protocol):
    config: PreTrainedConfig
    files: MappedFiles

    def weights(self, shapes: Shapes) -> dict[str, Weight]:
        """Of those parameters of the model that it has."""

    def stored_name(self, parameter: str) -> str:
        """For an error that says what is missing."""
