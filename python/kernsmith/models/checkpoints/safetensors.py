"""Folders with a config.json and .safetensors files."""

import re
import warnings
from collections.abc import Iterable

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from kernsmith import _core
from kernsmith.models.checkpoints.checkpoint import Shapes
from kernsmith.models.checkpoints.experts import stacked_experts
from kernsmith.models.checkpoints.mapping import MappedFiles
from kernsmith.models.checkpoints.quantized import quantized_weights
from kernsmith.models.checkpoints.weight import Weight

# Where a model that also reads images keeps its language model.
_LANGUAGE_MODEL = re.compile(r"^language_model\.|(?<=^model\.)language_model\.")
# Older releases of transformers saved these buffers.
_STALE = re.compile(r"\.(rotary_emb\.inv_freq|attn\.bias|attn\.masked_bias)$")


class SafetensorsCheckpoint:
    def __init__(self, config: PreTrainedConfig, paths: Iterable[str]) -> None:
        self.config = config.get_text_config(decoder=True)
        self.files = MappedFiles()
        self._quantization = getattr(config, "quantization_config", None)
        self._tensors = {name: x for path in paths for name, x in self._map(path).items()}
        if self.config is not config:
            self._tensors = {
                _LANGUAGE_MODEL.sub("", name): tensor
                for name, tensor in self._tensors.items()
                if _LANGUAGE_MODEL.search(name) or name.startswith("lm_head.")
            }
        self._unread = {name for name in self._tensors if not _STALE.search(name)}

    def stored_name(self, parameter: str) -> str:
        return parameter

    def weights(self, shapes: Shapes) -> dict[str, Weight]:
        weights = self._read(shapes) | stacked_experts(
            self._tensors, shapes, self._read, self.files
        )
        if not self._quantization and (unused := self._unread):
            message = f"the model has no use for {len(unused)} tensor(s), such as {min(unused)!r}"
            warnings.warn(message, stacklevel=1)
        return weights

    def _read(self, shapes: Shapes, keeps_order: bool = False) -> dict[str, Weight]:
        settings = self._quantization
        weights = (
            quantized_weights(self._tensors, settings, shapes, keeps_order) if settings else {}
        )
        for parameter in shapes.keys() - weights.keys():
            # A model that was saved with no head lacks the first part of each name.
            names = (parameter, parameter.partition(".")[2])
            if name := next((name for name in names if name in self._tensors), None):
                weights[parameter] = self._dense(name, shapes[parameter])
        self._unread -= {name for x in weights.values() for name in x.stored}
        return weights

    def _dense(self, name: str, shape: tuple[int, ...]) -> Weight:
        tensor = self._tensors[name]
        if tensor.shape != shape:
            raise ValueError(
                f"tensor {name!r} has shape {tuple(tensor.shape)}, but config.json implies {shape}"
            )
        if len(shape) > 1 and (tensor.itemsize == 1 or not tensor.is_floating_point()):
            raise ValueError(
                f"tensor {name!r} is {tensor.dtype}, but config.json has no "
                "quantization_config that says how to dequantise it"
            )
        return Weight({name: tensor}, is_by_rows=True)

    def _map(self, path: str) -> dict[str, Tensor]:
        tensors = {}
        for name, kind, shape, offset in _core.safetensors_header(path):
            if not isinstance(dtype := getattr(torch, kind, None), torch.dtype):
                raise ValueError(f"tensor {name!r} is {kind}, which Kernsmith cannot read")
            tensors[name] = self.files.tensor(path, offset, dtype, shape)
        return tensors
