"""Pointwise ops on special values, and the rules of promotion."""

import math

import torch

from .program import (
    BITS,
    CLOSE,
    DTYPES,
    FLOAT8,
    FLOATS,
    HALVES,
    INTEGERS,
    VALUE,
    WIDE_UNSIGNED,
    cases,
    special_values,
)


def specials(p, dtype, without=()):
    return p.given([x for x in special_values(dtype) if x not in without], dtype)


def column(p, dtype, without=()):
    return p.given([[x] for x in special_values(dtype) if x not in without], dtype)


def apply_all(p, match, ops, *operands, **attributes):
    p.match = match
    for op in ops.split():
        p.apply(op, *operands, **attributes)


def extremes(dtype):
    return [x for x in special_values(dtype) if 1e4 < abs(x) < math.inf or 0 < abs(x) < 1e-4]


@cases(dtype=DTYPES)
def unary(p, dtype):
    x = specials(p, dtype)
    apply_all(p, BITS, "neg abs floor ceil trunc round reciprocal sign logical_not", x)
    apply_all(p, BITS, "isnan isinf isfinite isposinf isneginf signbit nan_to_num bitwise_not", x)
    apply_all(p, VALUE, "frac relu square", x)
    apply_all(p, CLOSE, "sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos", x)
    apply_all(p, CLOSE, "atan sinh cosh tanh asinh acosh atanh erf erfc sigmoid deg2rad rad2deg", x)
    apply_all(p, CLOSE, "erfinv", x)
    p.nan_to_num(x, nan=1.0, posinf=2.0, neginf=-3.0)


@cases(dtype=FLOATS)
def activations(p, dtype):
    x = specials(p, dtype, without=[math.inf, -math.inf, torch.finfo(dtype).max])
    ops = "gelu silu mish logsigmoid softplus softsign elu celu selu hardsigmoid hardswish"
    apply_all(p, CLOSE, ops + " tanhshrink logit sinc softshrink", x, widened=True)
    apply_all(p, VALUE, "relu6 hardtanh leaky_relu hardshrink", x)
    p.threshold(x, threshold=0.5, value=-2)
    p.hardtanh(x, min_val=-0.25, max_val=2.5)
    p.match = CLOSE
    p.gelu(x, approximate="tanh")
    p.softplus(x, beta=2.5, threshold=4)
    p.elu(x, alpha=0.5, scale=2, input_scale=1.5)
    p.celu(x, alpha=2.5)
    p.logit(x, eps=0.125, widened=True)
    y = p.ordinary(dtype, 2, 3, 10)
    p.ldexp(y, p.ordinary(torch.int32, 10))
    p.glu(y)
    p.prelu(y, p.ordinary(dtype, 3))
    p.prelu(y, p.ordinary(dtype, 1))
    p.round(y, decimals=1)
    p.round(p.mul(y, 100), decimals=-1)


@cases(dtype=[torch.float32, torch.int8, *DTYPES[1:5], *DTYPES[6:]], quick=2)
def binary(p, dtype):
    a, b = column(p, dtype), specials(p, dtype)
    apply_all(p, BITS, "add sub rsub mul div eq ne lt le gt ge copysign nextafter", a, b)
    apply_all(
        p, BITS, "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor", a, b
    )
    apply_all(p, BITS, "bitwise_left_shift bitwise_right_shift", a, b)
    apply_all(p, VALUE, "maximum minimum max min fmax fmin clamp_min clamp_max heaviside", a, b)
    apply_all(p, CLOSE, "pow atan2", a, b)
    apply_all(p, CLOSE, "hypot logaddexp logaddexp2 xlogy xlog1py", a, b, widened=True)


@cases(
    dtype=[torch.float32, torch.int32, torch.float64, *HALVES, *INTEGERS[:3], torch.int64], quick=2
)
def division(p, dtype):
    # Eager's vector fmod fails if the quotient overflows, and traps on the least integer by -1.
    floating = dtype.is_floating_point
    a = column(p, dtype, without=extremes(dtype) if floating else [])
    b = specials(p, dtype, without=extremes(dtype) if floating else [0, -1])
    for divisor in [b, 1, 4, 3] + [-4] * dtype.is_signed:
        apply_all(p, VALUE, "remainder fmod", a, divisor)
        p.match = BITS
        p.floor_divide(a, divisor, widened=True)
        p.div(a, divisor, rounding_mode="floor", widened=True)
        p.div(a, divisor, rounding_mode="trunc", widened=True)


@cases(
    dtype=[torch.float16, torch.uint8, torch.float32, torch.bfloat16, torch.int64, torch.bool],
    quick=0,
)
def python_scalars(p, dtype):
    x = p.ordinary(dtype, 37, specials=0.3)
    for scalar in [0.1, 3, True, -7, 300, 1e-9, 70000.5, math.inf]:
        apply_all(p, BITS, "add sub rsub mul div eq lt ge bitwise_and", x, scalar)
        p.where(p.hide(p.gt(x, 0)), x, scalar)
    p.mul(0.1, x)
    p.sub(0.1, x)
    p.add(x, 2**40 + 1)
    for zero_dim in [
        p.given(0.1, torch.float32),
        p.given(3, torch.int32),
        p.given(0.3, torch.float64),
    ]:
        apply_all(p, BITS, "add mul div lt", x, zero_dim)


@cases(
    dtype=[torch.float32, torch.int32, torch.float64, *HALVES, torch.uint8, torch.int64], quick=0
)
def powers(p, dtype):
    x = specials(p, dtype, without=[-math.inf, -0.0])
    p.match = CLOSE
    for exponent in [0, 1, 2, 3, 5, -1, -2, 0.5, -0.5, 2.0, 1.5]:
        p.pow(x, exponent)
    for base in [2, 2.0, -2, 0.5, 3]:
        p.pow(base, x)


@cases(dtype=[torch.float32, torch.int32, torch.float64, torch.float16])
def powers_of_two_are_exact(p, dtype):
    p.pow(2.0, p.input(torch.arange(-160, 140).to(dtype)))


@cases(dtype=[torch.float32, torch.int16, torch.float64, *HALVES, torch.uint8, torch.bool])
def ternary(p, dtype):
    a, b, c = (p.ordinary(dtype, *shape) for shape in [(5, 7), (7,), (5, 1)])
    odd = p.ordinary(dtype, 5, 7, specials=0.5)
    mask = p.ordinary(torch.bool, 7)
    p.where(mask, odd, c)
    p.where(mask, 1.5, 2)
    p.masked_fill(odd, mask, -math.inf if dtype.is_floating_point else 1)
    p.isclose(odd, a, rtol=0.5, atol=1.0, equal_nan=True)
    if dtype == torch.bool:
        return
    p.match = VALUE
    p.clamp(odd, b, c)
    p.clamp(a, None, odd)
    p.clamp(odd, min=1)
    p.clamp(odd, min=3, max=0.5)
    p.match = CLOSE
    p.add(a, b, alpha=3)
    p.sub(a, b, alpha=0.5, widened=True)
    p.rsub(a, b, alpha=2)
    p.addcmul(a, b, c, value=2)
    p.addcdiv(a, b, c, value=0.5)
    p.lerp(a, b, c)
    p.lerp(a, b, 0.3)


@cases(dtype=[torch.uint8, torch.int8, torch.int64, torch.float16], n=[300], quick=0)
def scalars_that_do_not_fit(p, dtype):
    x = p.given([0, 0.3, 5, 100], dtype)
    for scalar in [-1, 300, -300, 0.3]:
        apply_all(p, VALUE, "clamp_min clamp_max remainder floor_divide", x, scalar)
        p.hardtanh(x, min_val=-abs(scalar), max_val=abs(scalar))
        p.masked_fill(x, p.ordinary(torch.bool, 4), scalar)
    p.clamp(x, "-n", "n")
    p.hardshrink(x, lambd=0.3)


@cases(first=DTYPES, quick=0)
def promotion(p, first):
    for shape in [(5,), ()]:
        x = p.ordinary(first, *shape)
        for second in DTYPES:
            for other in [p.ordinary(second, 5), p.ordinary(second)]:
                apply_all(p, BITS, "add lt", x, other)
        for scalar in [True, 2, 2.5]:
            p.add(x, scalar)


@cases()
def powers_of_two(p):
    power = torch.float8_e8m0fnu
    codes = p.view(p.given(range(256), torch.uint8), dtype=power)
    widened = p.cast(codes, dtype=torch.float32)
    # It has no sign, no zero and no 3, so none of these round trips may be simplified away.
    small = p.cast(p.given(range(4), torch.uint8), dtype=torch.float32)
    for x in (p.neg(widened), p.cast(p.gt(small, 1), dtype=torch.float32), small):
        p.cast(p.cast(x, dtype=power), dtype=torch.float32)
    near_ties = [
        f * 2.0**e for e in (-128, -127, -126, 0, 127) for f in (1, 1.25, 1.5 - 1e-12, 1.5)
    ]
    for dtype in (torch.float32, torch.float64):
        p.cast(p.given([*near_ties, *special_values(dtype)], dtype), dtype=power)


@cases()
def pairs_of_floats(p):
    codes = p.given([[k, 255 - k] for k in range(20)], torch.uint8)
    pairs = p.view(codes, dtype=torch.float4_e2m1fn_x2)
    p.view(
        p.cat(pairs, p.index_select(pairs, p.given([3, 0], torch.int64), dim=0)), dtype=torch.int16
    )
    p.cast(pairs, dtype=torch.float32)
    p.cast(codes, dtype=torch.float4_e2m1fn_x2)


@cases(source=[*DTYPES, *WIDE_UNSIGNED, *FLOAT8])
def casts(p, source):
    everything = specials(p, source)
    # A float that an integer type cannot hold has no defined cast.
    in_range = p.ordinary(source, 19, low=0, high=100) if source.is_floating_point else everything
    for target in [*DTYPES, *WIDE_UNSIGNED, torch.float8_e5m2]:
        defined = target.is_floating_point or target == torch.bool
        p.cast(everything if defined else in_range, dtype=target)
    p.cast(p.ordinary(source, 19, low=0, high=100), dtype=torch.float8_e4m3fn)


@cases()
def scalars_beside_halves(p):
    apply_all(p, BITS, "add mul div lt", p.ordinary(torch.float16, 33), 0.1)


@cases()
def narrowing_is_kept(p):
    x = p.ordinary(torch.float32, 33)
    p.cast(p.hide(p.cast(x, dtype=torch.bfloat16)), dtype=torch.float32)
    byte = p.ordinary(torch.uint8, 33, high=256)
    p.bitwise_right_shift(p.hide(p.mul(byte, byte)), 3)
    p.cast(p.hide(p.add(byte, 200)), dtype=torch.int32)
    half = p.ordinary(torch.float16, 33)
    p.sub(p.hide(p.add(half, 1000)), 1000)
    zeros = p.given([0.0, -0.0, math.inf, math.nan], torch.float32)
    for op, scalar in [("add", 0), ("sub", 0), ("mul", 0), ("mul", 1), ("rsub", 0), ("mul", -1)]:
        p.apply(op, zeros, scalar)
    p.sub(zeros, zeros)


@cases(n=[7, 0, 1])
def sizes_as_operands(p):
    x = p.ordinary(torch.float32, "n", 3)
    p.mul(x, "n")
    p.div(x, "2*n + 1")
    p.add(p.ordinary(torch.int8, "n"), "max(n - 3, 0) // 2 + min(n, 4) * (-n % 5)")
    p.add(x, p.ordinary(torch.float32, "n", 1))
    p.add(x, p.ordinary(torch.float32, 4))
    size = p.input(torch.tensor([p.dims["n"], 5]), values=["n", 5])
    p.mul(size, 3)
