"""Traces each kind of layer once, and copies its ops for the layers that are like it.

Layers are alike if all that they hold and are given is, and their code never looks at their index.
"""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.nn import Module
from transformers.modeling_layers import GradientCheckpointingLayer

from kernsmith.models.trace import cache_names
from kernsmith.models.tracing.attention import LayerIndex, TracedCache
from kernsmith.models.tracing.recorder import Recorder
from kernsmith.models.tracing.weights import StoredWeights

_PLAIN = (type(None), bool, int, float, str, torch.dtype)
_LEFT_OUT = {*vars(Module()), "forward", "layer_idx"} - {"_parameters", "_buffers", "_modules"}


def repeat_like_layers(model: Module, recorder: Recorder, weights: StoredWeights) -> None:
    def run(layer: Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        indexed = [module for module in layer.modules() if "layer_idx" in vars(module)]
        indices = {vars(module)["layer_idx"] for module in indexed}
        if len(indices) == 1 and _is_plain((*args, *kwargs.values())):
            [index] = indices
            survey = _Survey(weights, [], list(cache_names(index)))
            key = survey.kind((layer, args, kwargs))
            # Whatever goes wrong, the call below either does without it or reports it.
            with contextlib.suppress(Exception), recorder.tentatively(), _hidden(indexed, index):
                call = functools.partial(forward, *args, **kwargs)
                return recorder.repeat(key, call, survey.tensors, survey.inputs)
        return forward(*args, **kwargs)

    for layer in model.modules():
        if isinstance(layer, GradientCheckpointingLayer):
            layer.forward = functools.partial(run, layer, layer.forward)


def _is_plain(given: Any) -> bool:
    """In anything else, a layer may leave something for a later one."""
    if isinstance(given, tuple):
        return all(map(_is_plain, given))
    return isinstance(given, (*_PLAIN, Tensor, TracedCache))


@contextlib.contextmanager
def _hidden(modules: list[Any], index: int) -> Iterator[None]:
    for module in modules:
        module.layer_idx = LayerIndex(index)
    try:
        yield
    finally:
        for module in modules:
            module.layer_idx = index


@dataclass(frozen=True)
class _Itself:
    """Equal only for the same object, which it keeps alive."""

    address: int
    value: Any = field(compare=False)


@dataclass
class _Survey:
    """Lists the tensors and the inputs in which like layers differ."""

    weights: StoredWeights
    tensors: list[Tensor]
    inputs: list[str]

    def kind(self, value: Any) -> Any:
        if isinstance(value, FakeTensor):
            self.tensors.append(value)
            return FakeTensor
        if isinstance(value, Tensor) and (weight := self.weights.of(value)):
            self.inputs += weight.stored
            return self.weights.kind(value)
        if isinstance(value, Module):
            held = {name: x for name, x in vars(value).items() if name not in _LEFT_OUT}
            return type(value), self.kind(held)
        if isinstance(value, tuple | list | dict):
            return type(value), *map(self.kind, value.items() if isinstance(value, dict) else value)
        return repr(value) if isinstance(value, _PLAIN) else _Itself(id(value), value)
