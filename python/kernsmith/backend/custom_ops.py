"""Descriptors, with users' kernels, as PyTorch's custom ops."""

import functools
import hashlib
import json
import keyword
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from kernsmith._program import Program
from kernsmith.backend import native
from kernsmith.backend.nodes import hint, traced
from kernsmith.backend.translations import set_rule
from kernsmith.backend.writer import Callee, Names, Writer


def define(name: str, text: bytes, kernels: bytes, db: str, frozen: bool, simulate: bool) -> Any:
    signature = native.OpSignature(text, kernels)
    count = len(signature.inputs)

    @functools.cache
    def program_on(device: torch.device) -> Program:
        chosen = "sim" if simulate and device.type == "cpu" else str(device)
        return Program(text, chosen, db, frozen, None, kernels)

    free_dims = signature.free_dims

    def run(*arguments: Any) -> Any:
        dims = dict(zip(free_dims, arguments[count:], strict=True))
        return program_on(arguments[0].device)(*arguments[:count], dims=dims or None)

    def fake(*arguments: Any) -> Any:
        layouts = signature.outputs([x.shape for x in arguments[:count]], arguments[count:])
        outputs = tuple(
            arguments[0].new_empty_strided(shape, strides, dtype=getattr(torch, dtype))
            for shape, strides, dtype in layouts
        )
        return outputs[0] if len(outputs) == 1 else outputs or None

    schema, updated = _schema(signature)
    op = torch.library.custom_op(name, run, mutates_args=updated, schema=schema)
    op.register_fake(fake)
    rule = functools.partial(_call, signature, text, kernels) if signature.is_callable else None
    set_rule(op._opoverload, rule)
    return op


def _schema(signature: native.OpSignature) -> tuple[str, list[str]]:
    """The op's schema, and the names of the arguments that it updates."""
    if not signature.inputs:
        raise ValueError("a custom op needs an input, whose device it runs on")
    parameters, updated = [], []
    for position, (given, is_updated) in enumerate(signature.inputs):
        name = _parameter_name(given, position)
        parameters.append(f"Tensor(a{position}!) {name}" if is_updated else f"Tensor {name}")
        updated += [name] if is_updated else []
    for dim in signature.free_dims:
        parameters.append(f"SymInt {_parameter_name(dim, len(parameters))}")
    results = ", ".join(["Tensor"] * signature.output_count)
    returned = results if signature.output_count == 1 else f"({results})"
    return f"({', '.join(parameters)}) -> {returned}", updated


def _parameter_name(name: str, position: int) -> str:
    is_usable = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_usable else f"_{position}"


def _call(
    signature: native.OpSignature, text: bytes, kernels: bytes, writer: Writer, *arguments: Any
) -> Names:
    """Writes the op into a region's descriptor, so that its kernel joins that plan."""
    count = len(signature.inputs)
    tensors: Sequence[Node] = arguments[:count]
    free = [traced(x) if isinstance(x, Node) else x for x in arguments[count:]]
    dims = signature.dims([traced(x).shape for x in tensors], free)
    name = hashlib.sha256(kernels).hexdigest()[:16]

    results = writer.op_with_results(signature.output_count, "call", *tensors, name=name)
    sizes = {dim: writer.dims.size(size) for dim, size in dims.items()}
    writer.ops[-1] |= {"descriptor": json.loads(signature.json), "dims": sizes}
    if kernels:
        seen = tuple((dim, value) for dim, size in dims.items() if (value := hint(size)))
        writer.callees[Callee(name, text, kernels, () if signature.has_test_data else seen)] = None
    return results[0] if len(results) == 1 else results
