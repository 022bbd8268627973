"""GGUF files, with llama.cpp's conversions undone by tensor code."""

import functools
import re
from typing import Any

import gguf
import torch
from torch import Tensor

from kernsmith import _core
from kernsmith.models.checkpoints.checkpoint import Shapes
from kernsmith.models.checkpoints.ggml import DEQUANTIZERS
from kernsmith.models.checkpoints.gguf_config import ROPE_TENSORS, config_of
from kernsmith.models.checkpoints.mapping import MappedFiles
from kernsmith.models.checkpoints.weight import AS_STORED, Code, Weight, gate_and_up

_DENSE = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_LAYER = re.compile(r"\.\d+\.")
# By the ends of their names, the parameters that llama.cpp splits or names in a way of its own.
_TENSORS_OF = {
    "mlp.experts.gate_up_proj": ("ffn_gate_exps.weight", "ffn_up_exps.weight"),
    "mlp.experts.gate_up_proj_bias": ("ffn_gate_exps.bias", "ffn_up_exps.bias"),
    "mlp.experts.down_proj": ("ffn_down_exps.weight",),
    "mlp.experts.down_proj_bias": ("ffn_down_exps.bias",),
    "self_attn.sinks": ("attn_sinks.weight",),
}


def parts_of(name: str) -> list[str]:
    """The names of all the files that a model is split into."""
    if not (match := _PART.fullmatch(name)):
        return [name]
    return [f"{match[1]}-{i + 1:05}-of-{match[2]}.gguf" for i in range(int(match[2]))]


class GgufCheckpoint:
    def __init__(self, paths: list[str]) -> None:
        self.files = MappedFiles()
        self._tensors: dict[str, Tensor] = {}
        self._dequantizers: dict[str, Code] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        metadata, *_ = [self._map(path) for path in paths]
        self.config = config_of(metadata, self._shapes, self._tensors)

        self._architecture = metadata["general.architecture"]
        kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
        first_layer = gguf.get_tensor_name_map(kinds[self._architecture], 1)
        suffixes = (".weight", ".bias")
        self._first_name = functools.partial(first_layer.get_name, try_suffixes=suffixes)

    def stored_name(self, parameter: str) -> str:
        names = self._stored_names(parameter)
        return next((name for name in names if name not in self._tensors), names[0])

    def weights(self, shapes: Shapes) -> dict[str, Weight]:
        weights = {}
        left = self._tensors.keys() - set(ROPE_TENSORS)
        for parameter, shape in shapes.items():
            names = self._stored_names(parameter)
            left -= set(names)
            if all(name in self._tensors for name in names):
                weights[parameter] = self._joined(names, shape)
        if left:
            raise ValueError(
                f"a {self.config.model_type} model has no use for tensor {min(left)!r}"
            )
        return weights

    def _stored_names(self, parameter: str) -> list[str]:
        layer = _LAYER.search(parameter)
        if layer and (ends := _TENSORS_OF.get(parameter[layer.end() :])):
            return [f"blk{layer[0]}{end}" for end in ends]
        name: str = self._first_name(_LAYER.sub(".0.", parameter)) or parameter
        return [_LAYER.sub(layer[0], name) if layer else name]

    def _joined(self, names: list[str], shape: tuple[int, ...]) -> Weight:
        if self._is_transposed(names[0]):
            shape = shape[0], shape[2], shape[1]
        if names[1:]:
            shape = shape[0], shape[1] // 2, *shape[2:]
        for name in names:
            if self._shapes[name] != shape:
                raise ValueError(
                    f"tensor {name!r} has shape {self._shapes[name]}, "
                    f"but the metadata implies {shape}"
                )
        first, *others = map(self._weight, names)
        if not others:
            return first
        return gate_and_up(first, *others, is_interleaved=self._architecture == "gpt-oss")

    def _is_transposed(self, name: str) -> bool:
        return self._architecture == "gpt-oss" and name.endswith("_exps.weight")

    def _map(self, path: str) -> dict[str, Any]:
        metadata, tensors = _core.gguf_header(path)
        for name, kind, shape, offset, _ in tensors:
            self._shapes[name] = shape
            if kind in _DENSE:
                self._tensors[name] = self.files.tensor(path, offset, _DENSE[kind], shape)
            elif kind in DEQUANTIZERS:
                count, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
                blocks = (*shape[:-1], shape[-1] // count, size)
                self._tensors[name] = self.files.tensor(path, offset, torch.uint8, blocks)
                self._dequantizers[name] = Code(DEQUANTIZERS[kind])
            else:
                known = ", ".join([*_DENSE, *DEQUANTIZERS])
                raise ValueError(
                    f"tensor {name!r} is {kind}, which Kernsmith cannot read: "
                    f"choose a file whose types are among {known}"
                )
        return metadata

    def _weight(self, name: str) -> Weight:
        stored, dequantize = {name: self._tensors[name]}, self._dequantizers.get(name, AS_STORED)
        is_quantized = name in self._dequantizers
        if self._architecture == "llama" and re.search(r"\.attn_[qk]\.", name):
            halves = Code.of(_pairs_to_halves, features=self.config.head_dim, dequantize=dequantize)
            return Weight(stored, halves, is_quantized)
        if self._architecture.startswith("gemma") and name.endswith("norm.weight"):
            return Weight(stored, Code.of(_less_one, dequantize=dequantize))
        if self._is_transposed(name):
            return Weight(stored, Code.of(_transposed, dequantize=dequantize), is_quantized)
        return Weight(stored, dequantize, is_quantized, is_by_rows=True)


def _pairs_to_halves(rows: Tensor, *, features: int, dequantize: Code) -> Tensor:
    """RoPE pairs neighbouring features in llama.cpp, and the halves of a head in transformers."""
    return dequantize(rows).reshape(len(rows) // features, features // 2, 2, -1).transpose(1, 2)


def _transposed(experts: Tensor, *, dequantize: Code) -> Tensor:
    """transformers holds each of gpt-oss's experts as K x N."""
    return dequantize(experts).flatten(2).mT


def _less_one(stored: Tensor, *, dequantize: Code) -> Tensor:
    """Gemma's norms scale by one more than their weights, and llama.cpp stores that sum."""
    return dequantize(stored).float() - 1
