"""The pointwise ops whose eager kernels give other answers on CUDA than on the CPU.

A descriptor means the CPU's answer on every device, so these rules spell CUDA's out in plain ops.
There, a kernel loads its tensors in the result's dtype, but takes a number from the host at the
precision that it computes in. A 0-dim tensor on the CPU counts as such a number.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from kernsmith.backend.nodes import is_tensor, traced
from kernsmith.backend.writer import Writer

aten = torch.ops.aten

_HALVES = (torch.float16, torch.bfloat16)


def cuda_answer(writer: Writer) -> str | None:
    """Translates the writer's node, unless its answer is the CPU's."""
    node = writer.node
    rule = _RULES.get(getattr(node.target, "overloadpacket", None))
    if rule is None or not is_tensor(node) or not writer.result.is_cuda:
        return None
    return rule(_Kernel(writer), *node.args, **node.kwargs)


class _Kernel:
    """Values as one of CUDA's eager kernels sees them."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.op = writer.op
        self.dtype: torch.dtype = writer.result.dtype
        self.is_half = self.dtype in _HALVES
        self.is_float = self.is_half or self.dtype in (torch.float32, torch.float64)
        # Then halves are computed as on the CPU.
        self.has_plain_operands = not writer.node.kwargs and all(
            not _is_on_host(x) and traced(cast(Node, x)).dtype == self.dtype
            for x in writer.node.args
        )
        self.is_integer = not self.dtype.is_floating_point
        self.wide = torch.float32 if self.is_half else self.dtype

    def cast(self, x: Any, dtype: torch.dtype) -> str:
        """Of a tensor or a number."""
        if isinstance(x, str) or is_tensor(x):
            return self.op("cast", x, dtype=dtype)
        number = self._writer.number(x) if isinstance(x, Node) else x
        return self.op("full", number, size=[], dtype=dtype)

    def rounded(self, x: Any) -> str:
        return self.cast(x, self.dtype)

    def loaded(self, x: Any) -> str:
        return self.cast(x if _is_on_host(x) else self.rounded(x), self.wide)


def _is_on_host(x: Any) -> bool:
    return not isinstance(x, str) and (not is_tensor(x) or traced(x).is_cpu)


def _add(name: str, kernel: _Kernel, a: Any, b: Any, alpha: Any = 1) -> str | None:
    if not kernel.is_half or kernel.has_plain_operands:
        return None
    a, b = kernel.loaded(a), kernel.loaded(b)
    if alpha == 1:
        return kernel.rounded(kernel.op(name, a, b))
    scale = kernel.loaded(alpha)
    a, b = (b, a) if name == "rsub" else (a, b)
    return kernel.rounded(
        kernel.op("fma", scale if name == "add" else kernel.op("neg", scale), b, a)
    )


def _multiply(kernel: _Kernel, a: Any, b: Any) -> str | None:
    if not kernel.is_half or kernel.has_plain_operands:
        return None
    return kernel.rounded(kernel.op("mul", kernel.loaded(a), kernel.loaded(b)))


def _divide(kernel: _Kernel, a: Any, b: Any, *, rounding_mode: str | None = None) -> str | None:
    if kernel.is_integer:
        return _divide_integers("div", kernel, a, b, rounding_mode=rounding_mode)
    if not kernel.is_float or not (kernel.is_half or _is_on_host(b)):
        return None
    if kernel.has_plain_operands and not rounding_mode:
        return None
    op, a = kernel.op, kernel.cast(kernel.rounded(a), kernel.wide)
    if _is_on_host(b):  # It multiplies by the reciprocal, which for `/` is taken in float64.
        exact = kernel.cast(b, kernel.wide if rounding_mode else torch.float64)
        inverse, divisor = kernel.cast(op("reciprocal", exact), kernel.wide), kernel.loaded(b)

        def quotient(x: str) -> str:
            return op("mul", x, inverse)
    else:
        divisor = kernel.loaded(b)

        def quotient(x: str) -> str:
            return op("div", x, divisor)

    if rounding_mode == "floor":
        return kernel.rounded(_floor(kernel, a, divisor, quotient))
    result = quotient(a) if _is_on_host(b) else kernel.rounded(quotient(a))
    return kernel.rounded(op("trunc", result) if rounding_mode else result)


def _floor(kernel: _Kernel, a: str, b: str, quotient: Callable[[str], str]) -> str:
    """Python's `a // b`. The whole part is rounded to the result's dtype before its correction."""
    op = kernel.op
    rest = op("fmod", a, b)
    is_over = op("logical_and", op("ne", rest, 0), op("ne", op("lt", b, 0), op("lt", rest, 0)))
    near = op("sub", quotient(op("sub", a, rest)), kernel.cast(is_over, kernel.wide))
    whole = kernel.loaded(op("floor", near))
    whole = op("where", op("gt", op("sub", near, whole), 0.5), op("add", whole, 1), whole)
    signed = op("where", op("eq", near, 0), op("copysign", near, quotient(a)), whole)
    return op("where", op("eq", b, 0), quotient(a), signed)


def _divide_integers(name: str, kernel: _Kernel, a: Any, b: Any, **named: Any) -> str | None:
    """Dividing by zero is no error. It gives 0, as `//` does wherever eager defines it."""
    number = traced(b) if isinstance(b, Node) else b
    if not kernel.is_integer or (not is_tensor(b) and statically_known_true(number != 0)):
        return None
    op, divisor = kernel.op, kernel.rounded(b)
    is_zero = op("eq", divisor, 0)
    result = op(name, kernel.rounded(a), op("where", is_zero, 1, divisor), **named)
    return op("where", is_zero, 0, result)


def _add_scaled(
    name: str, kernel: _Kernel, x: Any, a: Any, b: Any, *, value: Any = 1
) -> str | None:
    if not kernel.is_float:
        return None
    op, (x, a, b) = kernel.op, map(kernel.loaded, (x, a, b))
    factors = (a, b) if name == "mul" and value == 1 else (kernel.loaded(value), op(name, a, b))
    return kernel.rounded(op("fma", *factors, x))


def _power(kernel: _Kernel, base: Any, exponent: Any) -> str | None:
    """These two are products, each of which is rounded."""
    if not kernel.is_half or not is_tensor(base) or exponent not in (3, -2):
        return None
    op, x = kernel.op, kernel.rounded(base)
    return op("mul", op("mul", x, x), x) if exponent == 3 else op("reciprocal", op("mul", x, x))


_RULES: dict[Any, Callable[..., str | None]] = {
    aten.add: functools.partial(_add, "add"),
    aten.sub: functools.partial(_add, "sub"),
    aten.rsub: functools.partial(_add, "rsub"),
    aten.mul: _multiply,
    aten.div: _divide,
    aten.floor_divide: functools.partial(_divide, rounding_mode="floor"),
    aten.remainder: functools.partial(_divide_integers, "remainder"),
    aten.fmod: functools.partial(_divide_integers, "fmod"),
    aten.addcmul: functools.partial(_add_scaled, "mul"),
    aten.addcdiv: functools.partial(_add_scaled, "div"),
    aten.pow: _power,
}
