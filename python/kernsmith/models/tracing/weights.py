"""Puts a checkpoint's stored tensors, and their decoders, in the place of a model's parameters."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from kernsmith.models.checkpoints.weight import Weight
from kernsmith.models.tracing.recorder import Recorder

aten = torch.ops.aten

_BLOCK = 32


def quantize_to_int8(x: Tensor) -> Tensor:
    """A block with a value that is not finite gets a scale that is not, and so do its products."""
    blocks = torch.unflatten(x.float(), -1, (-1, _BLOCK))
    scale = blocks.abs().amax(-1, keepdim=True) / 127
    divisor = scale.clamp_min(torch.finfo(torch.float32).tiny)  # For a block of zeros.
    codes = (blocks / divisor).round().clamp(-127, 127).to(torch.int8)
    return (codes.float() * scale).flatten(-2).to(x.dtype)


class StoredWeights(TorchDispatchMode):
    """While it is active, an op on a parameter, which is on the meta device, reads its Weight."""

    def __init__(
        self,
        recorder: Recorder,
        model: torch.nn.Module,
        weights: Mapping[str, Weight],
        activations: str | None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._recorder, self._activations = recorder, activations
        _untie(model)
        self._weights = {id(x): weights[k] for k, x in model.state_dict(keep_vars=True).items()}
        self._quantized: tuple[Tensor, int, Tensor] | None = None

    def of(self, parameter: Tensor) -> Weight | None:
        return self._weights.get(id(parameter))

    def kind(self, parameter: Tensor) -> Hashable:
        """Parameters of one kind differ only in the names and the bytes of what is stored."""
        weight = self._weights[id(parameter)]
        types = tuple((x.dtype, x.shape) for x in weight.stored.values())
        codes = weight.decode, weight.prepare_input, weight.is_quantized, weight.is_by_rows
        return parameter.dtype, parameter.shape, types, codes

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if op is aten.embedding.default and (weight := self.of(args[0])) and weight.is_by_rows:
            return self._rows(args[0], weight, args[1])
        if op is aten.linear.default and (weight := self.of(args[1])):
            args = (self._left_factor(args[0], weight), self._decoded(args[1], weight), *args[2:])
        args, kwargs = tree_map_only(Tensor, self._value, (args, kwargs))
        return op(*args, **kwargs)

    def _value(self, tensor: Tensor) -> Tensor:
        if not (weight := self.of(tensor)):
            return tensor
        if weight.prepare_input:
            raise NotImplementedError(f"only a linear layer can use {next(iter(weight.stored))!r}")
        return self._decoded(tensor, weight)

    def _stored(self, weight: Weight) -> list[Tensor]:
        declare = self._recorder.input
        return [declare(k, x.dtype, x.shape, constant=True) for k, x in weight.stored.items()]

    def _decoded(self, parameter: Tensor, weight: Weight) -> Tensor:
        def decode() -> Tensor:
            return _values(weight, self._stored(weight), parameter.shape, parameter.dtype)

        result: Tensor = self._recorder.repeat(self.kind(parameter), decode, (), [*weight.stored])
        return result

    def _rows(self, table: Tensor, weight: Weight, indices: Tensor) -> Tensor:
        rows = [x.index_select(0, indices.flatten()) for x in self._stored(weight)]
        return _values(weight, rows, (*indices.shape, table.shape[1]), table.dtype)

    def _left_factor(self, x: Tensor, weight: Weight) -> Tensor:
        if weight.prepare_input:
            x = weight.prepare_input(x, *self._stored(weight))
        if not self._activations or not weight.is_quantized or x.shape[-1] % _BLOCK:
            return x
        latest, epoch = self._quantized, self._recorder.epoch
        if not latest or latest[0] is not x or latest[1] != epoch:
            result = self._recorder.repeat(quantize_to_int8, lambda: quantize_to_int8(x), [x])
            self._quantized = latest = x, epoch, result
        return latest[2]


def _untie(model: torch.nn.Module) -> None:
    """A checkpoint may hold two tensors where its config says that they are one."""
    for module in model.modules():
        for name, tied in list(module.named_parameters(recurse=False)):
            module.register_parameter(name, torch.nn.Parameter(tied))


def _values(weight: Weight, stored: list[Tensor], shape: Any, dtype: torch.dtype) -> Tensor:
    values = weight.decode(*stored) if weight.decode else stored[0]
    return (values if str(values.shape) == str(torch.Size(shape)) else values.reshape(shape)).to(
        dtype
    )
