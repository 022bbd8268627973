"""Experts that a checkpoint stores one by one, as the stacks that transformers' models hold."""

import re
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from kernsmith.models.checkpoints.checkpoint import Shapes
from kernsmith.models.checkpoints.mapping import MappedFiles
from kernsmith.models.checkpoints.weight import AS_STORED, Code, Weight, gate_and_up

_OF_ONE_EXPERT = re.compile(r"(.*\.experts)\.\d+\.(\w+)\.")
_NUMBER = re.compile(r"(?<=\.experts)\.\d+(?=\.)")
# The modules of an expert that make up each parameter: under their usual names, and Mixtral's.
_MODULES = {
    "gate_up_proj": (("gate_proj", "up_proj"), ("w1", "w3")),
    "down_proj": (("down_proj",), ("w2",)),
}
_BYTES_OF_A_TABLE = 1024

# Gives the weights of those parameters that it finds. The flag is `Layer.keeps_order`.
Reader = Callable[[Shapes, bool], dict[str, Weight]]


def stacked_experts(
    names: Iterable[str], shapes: Shapes, read: Reader, files: MappedFiles
) -> dict[str, Weight]:
    """Of those parameters for which `names`, a checkpoint's tensors, have experts one by one."""
    present = {match.groups() for name in names if (match := _OF_ONE_EXPERT.match(name))}
    weights = {}
    for parameter, shape in shapes.items():
        owner, _, role = parameter.rpartition(".")
        for modules in _MODULES.get(role, ()):
            if any((owner, module) in present for module in modules):
                count, rows, columns = shape
                matrix = rows // len(modules), columns
                each = ({f"{owner}.{i}.{x}.weight": matrix for i in range(count)} for x in modules)
                parts = [_stacked(_read_alike(experts, read), files) for experts in each]
                weights[parameter] = gate_and_up(*parts) if parts[1:] else parts[0]
    return weights


def _read_alike(experts: Shapes, read: Reader) -> list[Weight]:
    # With act-order, some experts' columns may happen to be in order.
    for keeps_order in (False, True):
        found = read(experts, keeps_order)
        if missing := [name for name in experts if name not in found]:
            raise ValueError(f"tensor {missing[0]!r} is missing")
        first = next(iter(experts))
        form = found[first].form
        if not (unlike := [name for name in experts if found[name].form != form]):
            return [found[name] for name in experts]
    raise ValueError(
        f"{unlike[0]!r} is not stored as {first!r} is: "
        "a layer's experts must all have the same dtypes, shapes and quantisation"
    )


def _stacked(experts: list[Weight], files: MappedFiles) -> Weight:
    first = experts[0]
    by_role = zip(*(each.stored.values() for each in experts), strict=True)
    stored, axes = {}, []
    for name, tensors in zip(first.stored, by_role, strict=True):
        is_shared = first.is_quantized and not first.prepare_input and _is_one_table(tensors)
        stored[_NUMBER.sub("", name)] = tensors[0] if is_shared else files.stack(tensors)
        axes.append(None if is_shared else 0)
    dequantize = first.dequantize
    if dequantize != AS_STORED:
        dequantize = Code.of(_each_expert, dequantize=dequantize, axes=tuple(axes))
    return Weight(stored, dequantize, first.is_quantized, prepare_input=first.prepare_input)


def _is_one_table(tensors: Sequence[Tensor]) -> bool:
    """Such as NF4's levels. Codes are repacked only if they mean the same for every expert."""
    first = tensors[0]
    is_table = first.ndim == 1 and first.is_floating_point() and first.nbytes <= _BYTES_OF_A_TABLE
    return is_table and all(torch.equal(first, each) for each in tensors)


def _each_expert(*stacks: Tensor, dequantize: Code, axes: tuple[int | None, ...]) -> Tensor:
    values: Tensor = torch.vmap(dequantize, axes)(*stacks)
    return values
