"""ATen ops as descriptor ops.

Descriptors use PyTorch's names, so most ops need no rule: `_by_name` passes their arguments on, and
the descriptor's parser decides whether it understands them.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import Node

from kernsmith.backend import attention, native
from kernsmith.backend.cuda_arithmetic import cuda_answer
from kernsmith.backend.nodes import hint, is_dense, is_tensor, traced
from kernsmith.backend.sizes import UntranslatableError
from kernsmith.backend.writer import Names, Writer

aten = torch.ops.aten
prims = torch.ops.prims

Rule = Callable[..., Names]
# An op of a library that may not be loaded goes by its name.
Ruled = OpOverload | OpOverloadPacket[..., Any] | str
_RULES: dict[Ruled, Rule] = {}

# These say where a result lies, which its traced tensor tells us, or matter only to autograd.
_IGNORED = {"device", "layout", "memory_format", "non_blocking", "pin_memory"} | {
    "padding_idx",
    "scale_grad_by_freq",
    "sparse",
    "sparse_grad",
}
# These work out a size, and PyTorch's guards may know more of it than a dim's bounds can say.
_MEASURING = (aten.slice, aten.split, aten.diagonal, aten.unfold, aten.constant_pad_nd)
_LARGEST_TO_E4M3 = 464  # Halfway from 448 to the code that is NaN.
_MOST_CONSTANTS = 256  # The elements of a literal tensor that is folded into its kernels.


def translate(writer: Writer, node: Node) -> Names:
    op = node.target
    if not isinstance(op, OpOverload) or not is_known(op):
        raise UntranslatableError("Kernsmith has no such op")
    rule = _rule_for(op) or _by_name
    names = cuda_answer(writer) or rule(writer, *node.args, **node.kwargs)
    return writer.with_traced_sizes(names) if op.overloadpacket in _MEASURING else names


def is_known(op: OpOverload) -> bool:
    """Whether some calls of the op have a translation."""
    if _rule_for(op):
        return True
    return op.namespace == "aten" and not op._schema.is_mutable and _name(op) in _op_names()


def _rule_for(op: OpOverload) -> Rule | None:
    return _RULES.get(op) or _RULES.get(op.overloadpacket) or _RULES.get(op._schema.name)


@functools.cache
def _op_names() -> frozenset[str]:
    # A view that names places in memory must see PyTorch's memory, and costs PyTorch no work.
    return frozenset(native.op_names()) - {"as_strided"}


def _name(op: OpOverload) -> str:
    name: str = op.overloadpacket.__name__.removeprefix("special_")
    return name.strip("_") if name.endswith("__") else name


def _named_arguments(node: Node) -> dict[str, Any]:
    """The arguments that are not at their defaults."""
    op: Any = node.target
    parameters = {parameter.name: parameter for parameter in op._schema.arguments}
    given = {**dict(zip(parameters, node.args, strict=False)), **node.kwargs}

    def is_default(name: str, value: Any) -> bool:
        default = parameters[name].default_value
        return type(value) is type(default) and value == default

    return {k: v for k, v in given.items() if k not in _IGNORED and not is_default(k, v)}


def _call(writer: Writer, name: str, arguments: dict[str, Any]) -> Names:
    if "self" in arguments:
        arguments["input"] = arguments.pop("self")
    if isinstance(writer.result, tuple | list):
        return writer.op_with_results(len(writer.result), name, **arguments)
    return writer.op(name, **arguments)


def _by_name(writer: Writer, *_: Any, **__: Any) -> Names:
    op: Any = writer.node.target
    return _call(writer, _name(op), _named_arguments(writer.node))


def _rule(*ops: Ruled) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def set_rule(op: OpOverload, rule: Rule | None) -> None:
    """For a custom op, which may be defined again."""
    _RULES.pop(op, None)
    if rule is not None:
        _RULES[op] = rule


# Views. Graphs are functional, so a view that the descriptor has to copy gives the same values.


@_rule(aten.view.default, aten._unsafe_view, aten._reshape_alias, aten.squeeze)
@_rule(prims.collapse_view, prims.split_dim, prims.squeeze, prims.view_of)
def _reshape(writer: Writer, x: Node, *_: Any, **__: Any) -> Names:
    return writer.op("reshape", x, shape=writer.result.shape)


@_rule(aten.view.dtype)
def _reinterpret(writer: Writer, x: Node, dtype: torch.dtype) -> Names:
    return writer.op("view", writer.op("contiguous", x), dtype=dtype)


@_rule(aten.expand)
def _expand(writer: Writer, x: Node, *_: Any, **__: Any) -> Names:
    return writer.op("expand", x, size=writer.result.shape)


@_rule(prims.broadcast_in_dim)
def _broadcast_in_dim(writer: Writer, x: Node, shape: list[Any], kept: list[int]) -> Names:
    sizes = dict(zip(kept, traced(x).shape, strict=True))
    spread = writer.op("reshape", x, shape=[sizes.get(axis, 1) for axis in range(len(shape))])
    return writer.op("expand", spread, size=writer.result.shape)


@_rule(aten.as_strided_scatter)
def _as_strided_scatter(writer: Writer, x: Node, *_: Any, **__: Any) -> Names:
    tensor = traced(x)
    stored, used = map(hint, (tensor.untyped_storage().nbytes(), tensor.numel() * tensor.itemsize))
    if used is None or stored != used or not is_dense(tensor):
        raise UntranslatableError("its operand does not fill memory of its own")
    order = sorted(range(tensor.dim()), key=lambda axis: -(hint(tensor.stride(axis)) or 0))
    memory = writer.op("permute", x, dims=order)
    copy = writer.op("clone", memory, memory_format="contiguous_format")
    result = _call(writer, "as_strided_scatter", {**_named_arguments(writer.node), "self": copy})
    return writer.op("permute", result, dims=[order.index(axis) for axis in range(len(order))])


# New tensors, copies and casts.


def _full(writer: Writer, value: Any) -> Names:
    return writer.op("full", value, size=writer.result.shape, dtype=writer.result.dtype)


@_rule(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero)
@_rule(aten.empty, aten.empty_like, aten.new_empty)
@_rule(aten.empty_strided, aten.new_empty_strided, aten.empty_permuted)
def _zeros(writer: Writer, *_: Any, **__: Any) -> Names:
    return _full(writer, 0)


@_rule(aten.ones, aten.ones_like, aten.new_ones)
def _ones(writer: Writer, *_: Any, **__: Any) -> Names:
    return _full(writer, 1)


@_rule(aten.full, aten.full_like, aten.new_full, aten.scalar_tensor, aten.fill.Scalar)
def _filled(writer: Writer, *arguments: Any, **_: Any) -> Names:
    return _full(writer, arguments[-1])


@_rule(aten.arange, aten.linspace.default, aten.eye)
def _sequence(writer: Writer, *_: Any, **__: Any) -> Names:
    op: Any = writer.node.target
    return _call(writer, _name(op), {**_named_arguments(writer.node), "dtype": writer.result.dtype})


@_rule(prims.iota)
def _iota(writer: Writer, length: Any, *, start: Any, step: Any, **_: Any) -> Names:
    steps = writer.op("mul", writer.op("arange", end=length, dtype=torch.int64), step)
    return writer.op("cast", writer.op("add", steps, start), dtype=writer.result.dtype)


@_rule(aten.lift_fresh_copy)
def _literal(writer: Writer, source: Node) -> Names:
    if source.op != "get_attr" or traced(source).numel() not in range(1, _MOST_CONSTANTS + 1):
        return writer.op("clone", source)
    tensor = getattr(source.graph.owning_module, str(source.target))
    with torch.utils._python_dispatch._disable_current_modes():
        return writer.op("constant", data=tensor.tolist(), dtype=tensor.dtype)


@_rule(aten._to_copy, prims.convert_element_type)
def _cast(writer: Writer, x: Node, *_: Any, **__: Any) -> Names:
    return writer.op("cast", _overflowing(writer, x), dtype=writer.result.dtype)


@_rule(aten.copy.default, aten.copy_.default)
def _copy(writer: Writer, target: Node, source: Node, *_: Any, **__: Any) -> Names:
    op: Any = writer.node.target
    return writer.op(_name(op), target, _overflowing(writer, source))


def _overflowing(writer: Writer, x: Node) -> Node | str:
    """With NaN for what float8_e4m3fn cannot hold, if this PyTorch does not saturate as we do."""
    narrow = torch.float8_e4m3fn
    if writer.result.dtype != narrow or traced(x).dtype == narrow or _saturates(narrow):
        return x
    wide = writer.op("cast", x, dtype=torch.float32)
    is_over = writer.op("gt", writer.op("abs", wide), _LARGEST_TO_E4M3)
    return writer.op("where", is_over, writer.op("copysign", "nan", wide), wide)


@functools.cache
def _saturates(dtype: torch.dtype) -> bool:
    with torch.utils._python_dispatch._disable_current_modes():
        return not torch.full([], 1e6, device="cpu").to(dtype).float().isnan()


@_rule(aten.cat)
def _cat(writer: Writer, tensors: list[Node], dim: int = 0) -> Names:
    # A tensor of shape [0] may stand among tensors of any rank, and still takes part in promotion.
    parts = [x for x in tensors if traced(x).dim() == writer.result.dim()]
    joined = writer.op("cat", *parts, dim=dim)
    return joined if parts == tensors else writer.op("cast", joined, dtype=writer.result.dtype)


# Products.


@_rule(aten.bmm.default)
def _batched_product(writer: Writer, left: Node, right: Node) -> Names:
    """`matmul` expands a matrix over the batches, which would hide that they share it."""

    def is_shared(x: Node) -> bool:
        return hint(traced(x).stride(0)) == 0 and (hint(traced(x).size(0)) or 0) > 1

    if is_shared(right):
        return writer.op("matmul", left, writer.op("select", right, dim=0, index=0))
    if is_shared(left):
        return writer.op("matmul", writer.op("select", left, dim=0, index=0), right)
    return _by_name(writer)


@_rule("transformers::grouped_mm_fallback")
def _grouped_product(writer: Writer, *operands: Node) -> Names:
    """transformers has this for the dtypes and devices that PyTorch's own lacks."""
    return writer.op("grouped_mm", *operands)


@_rule(*attention.FORWARD)
def _attention(writer: Writer, *arguments: Any, **keywords: Any) -> Names:
    op: Any = writer.node.target
    query, key = map(traced, arguments[:2])
    settings = attention.read_settings(op, arguments, keywords, query, key)
    if isinstance(settings, str):
        raise UntranslatableError(settings)
    options = {"is_causal": settings.is_causal, "scale": settings.scale}
    options["enable_gqa"] = not attention.is_same_size(query, key, -3)
    return [writer.op("scaled_dot_product_attention", *arguments[:3], settings.mask, **options)]


@_rule(attention.CAPPED)
def _capped_attention(writer: Writer, *arguments: Any) -> Names:
    *tensors, scale, softcap = arguments
    options = {"scale": scale, "softcap": softcap, "enable_gqa": True}
    return writer.op("scaled_dot_product_attention", *tensors, **options)


# Reductions and norms.


@_rule(aten._softmax, aten._log_softmax)
def _softmax(writer: Writer, x: Node, dim: int, half_to_float: bool) -> Names:
    op: Any = writer.node.target
    return writer.op(_name(op), x, dim=dim, dtype=torch.float32 if half_to_float else None)


def _norm(writer: Writer, name: str, *operands: Node | None, **attributes: Any) -> Names:
    """The dtype of a half tensor's statistics depends on the device and on the weights."""
    dtypes = [result.dtype for result in writer.result]
    if len({*dtypes, *(traced(x).dtype for x in operands if x)}) == 1:
        return writer.op_with_results(3, name, *operands, **attributes)
    widened = [x and writer.op("cast", x, dtype=torch.float32) for x in operands]
    results = writer.op_with_results(3, name, *widened, **attributes)
    return [writer.op("cast", x, dtype=dtype) for x, dtype in zip(results, dtypes, strict=True)]


@_rule(aten.native_layer_norm)
def _layer_norm(writer: Writer, x: Node, shape: Any, weight: Any, bias: Any, eps: float) -> Names:
    return _norm(writer, "native_layer_norm", x, weight, bias, normalized_shape=shape, eps=eps)


@_rule(aten.native_group_norm)
def _group_norm(writer: Writer, x: Node, weight: Any, bias: Any, *rest: Any) -> Names:
    *_, groups, eps = rest
    return _norm(writer, "native_group_norm", x, weight, bias, num_groups=groups, eps=eps)


@_rule(prims.sum)
def _sum(writer: Writer, x: Node, dims: list[int], **_: Any) -> Names:
    """Unlike ATen's sum, it keeps its dtype, and reduces nothing if it is given no dims."""
    return (
        writer.op("sum", x, dim=dims, dtype=writer.result.dtype) if dims else writer.op("alias", x)
    )


@_rule(aten.mul, aten.div)
def _scale(writer: Writer, x: Any, by: Any, **named: Any) -> Names:
    """A half is scaled by the number itself, which needs a tensor that outranks a 0-dim one."""
    is_half = writer.result.dtype in (torch.float16, torch.bfloat16) and writer.result.dim() == 0
    if not is_half or not isinstance(by, Node) or is_tensor(by):
        return _by_name(writer)
    op: Any = writer.node.target
    scaled = writer.op(_name(op), writer.op("unsqueeze", x, dim=0), writer.number(by), **named)
    return writer.op("reshape", scaled, shape=[])


@_rule(prims.fma)
def _fma(writer: Writer, *operands: Any) -> Names:
    return writer.op("fma", *operands)
