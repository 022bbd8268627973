"""Puts a checkpoint's stored tensors, dequantised, in the place of a model's parameters."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.overrides import enable_reentrant_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from kernsmith.models.checkpoints.weight import Weight
from kernsmith.models.trace import unsupported
from kernsmith.models.tracing.activations import BLOCK, quantize_to_int8
from kernsmith.models.tracing.recorder import Recorder

aten = torch.ops.aten


class _Choice(NamedTuple):
    """`stack[experts]`, which is put off until a product needs it."""

    stand_in: Tensor
    stack: Tensor
    experts: Tensor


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
        self._choices: dict[int, _Choice] = {}  # By the id of the stand-in.

    def of(self, parameter: Tensor) -> Weight | None:
        return self._weights.get(id(parameter))

    def kind(self, parameter: Tensor) -> Hashable:
        """Parameters of one kind differ only in the names and the bytes of what is stored."""
        return parameter.dtype, parameter.shape, self._weights[id(parameter)].form

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if op is aten.embedding.default and (weight := self.of(args[0])) and weight.is_by_rows:
            return self._rows(args[0], weight, args[1])
        if op is aten.linear.default and (weight := self.of(args[1])):
            matrix = self._dequantized(weight, args[1].shape, args[1].dtype)
            args = (self._left_factor(args[0], weight), matrix, *args[2:])
        if op is aten.index.Tensor and self.of(args[0]) and args[0].ndim == 3 and len(args[1]) == 1:
            return self._choose(args[0], args[1][0])
        if op is aten.bmm.default and (choice := self._choices.get(id(args[0]))):
            return self._times_experts(args[1].squeeze(2), choice, features=1).unsqueeze(2)
        if op is aten.bmm.default and (choice := self._choices.get(id(args[1]))):
            return self._times_experts(args[0].squeeze(1), choice, features=2).unsqueeze(1)
        args, kwargs = tree_map_only(Tensor, self._value, (args, kwargs))
        return op(*args, **kwargs)

    def _value(self, tensor: Tensor) -> Tensor:
        choice = self._choices.get(id(tensor))
        if not (weight := self.of(choice.stack if choice else tensor)):
            return tensor
        if choice or weight.prepare_input or (weight.parts and tensor.ndim > 2):
            raise unsupported(f"it uses {next(iter(weight.stored))!r} outside a linear layer")
        if not weight.parts:
            return self._dequantized(weight, tensor.shape, tensor.dtype)
        shape = len(tensor), tensor.shape[1] // len(weight.parts)
        return _joined(weight, [self._dequantized(x, shape, tensor.dtype) for x in weight.parts])

    def _stored(self, weight: Weight) -> list[Tensor]:
        declare = self._recorder.input
        return [declare(k, x.dtype, x.shape, constant=True) for k, x in weight.stored.items()]

    def _dequantized(self, weight: Weight, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        def dequantize() -> Tensor:
            return _values(weight, self._stored(weight), shape, dtype)

        key = dtype, tuple(shape), weight.form
        result: Tensor = self._recorder.repeat(key, dequantize, (), [*weight.stored])
        return result

    def _rows(self, table: Tensor, weight: Weight, indices: Tensor) -> Tensor:
        rows = [x.index_select(0, indices.flatten()) for x in self._stored(weight)]
        return _values(weight, rows, (*indices.shape, table.shape[1]), table.dtype)

    def _choose(self, stack: Tensor, experts: Tensor) -> Tensor:
        stand_in = self._recorder.blank(stack.dtype, (*experts.shape, *stack.shape[1:]))
        self._choices[id(stand_in)] = _Choice(stand_in, stack, experts)
        return stand_in

    def _times_experts(self, rows: Tensor, choice: _Choice, features: int) -> Tensor:
        """`features` is the stack's axis of output features. Each part is a product of its own,
        since it may have its own type and its own left factor."""
        weight = self._weights[id(choice.stack)]
        parts, shape = weight.parts or (weight,), list(choice.stack.shape)
        shape[features] //= len(parts)
        products = []
        for part in parts:
            with enable_reentrant_dispatch():  # Which a dequantiser's vmap needs.
                matrices = self._dequantized(part, shape, choice.stack.dtype)[choice.experts]
            left = self._left_factor(rows, part, choice.experts).unsqueeze(1)
            products.append(torch.bmm(left, matrices.transpose(features, 2)).squeeze(1))
        return _joined(weight, products)

    def _left_factor(self, x: Tensor, weight: Weight, experts: Tensor | None = None) -> Tensor:
        if weight.prepare_input:
            stored = self._stored(weight)
            x = weight.prepare_input(
                x, *(stored if experts is None else (y[experts] for y in stored))
            )
        if not self._activations or not weight.is_quantized or x.shape[-1] % BLOCK:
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


def _joined(weight: Weight, parts: list[Tensor]) -> Tensor:
    """Along the last axis."""
    if weight.is_interleaved:
        return torch.stack(parts, -1).flatten(-2)
    return torch.cat(parts, -1) if weight.parts else parts[0]


def _values(weight: Weight, stored: list[Tensor], shape: Any, dtype: torch.dtype) -> Tensor:
    values = weight.dequantize(*stored)
    if str(values.shape) != str(torch.Size(shape)):  # Symbolic sizes cannot be compared.
        values = values.reshape(shape)
    return values.to(dtype)
