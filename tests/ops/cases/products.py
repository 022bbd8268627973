"""Matrix products and attention."""

import math

import torch

from .program import CLOSE, FLOATS, HALVES, INTEGERS, VALUE, cases


def whole(p, dtype, *shape, strides=None):
    """Small integers, whose products and sums are exact in any order."""
    named = p.ordinary(dtype, *shape, strides=strides)
    if dtype.is_floating_point:
        named.value.round_()
        p.inputs[-1][1].round_()
    return named


@cases(dtype=[*FLOATS, *INTEGERS], n=[5, 0, 1, 37])
def every_product(p, dtype):
    p.match = VALUE
    left, right, vector = whole(p, dtype, 3, "n"), whole(p, dtype, "n", 4), whole(p, dtype, "n")
    lefts, rights = whole(p, dtype, 2, 3, "n"), whole(p, dtype, 2, "n", 4)
    bias = whole(p, dtype, 4)
    p.mm(left, right)
    p.bmm(lefts, rights)
    p.mv(left, vector)
    p.dot(vector, vector)
    p.matmul(vector, rights)
    p.linear(lefts, whole(p, dtype, 4, "n"), bias)
    p.addmm(bias, left, right, beta=2, alpha=-1 if dtype.is_signed else 3)
    p.baddbmm(bias, lefts, rights)
    p.addmv(whole(p, dtype, 3), left, vector)


@cases(n=[6, 0, 40], left=[torch.uint8, torch.int8], right=[torch.int8, torch.uint8])
def bytes_to_words(p, left, right):
    def factor(dtype, *shape):
        return p.ordinary(
            dtype, *shape, low=torch.iinfo(dtype).min, high=torch.iinfo(dtype).max + 1
        )

    p.apply("_int_mm", factor(left, "n", 16), factor(right, 16, 8))


@cases(
    left=[[5], [2, 5], [3, 1, 2, 5], [0, 5], []],
    right=[[5], [5, 4], [2, 5, 4], [2, 2, 5, 4], [4, 4]],
    quick=0,
)
def shapes(p, left, right):
    p.match = VALUE
    a, b = whole(p, torch.float32, *left), whole(p, torch.float32, *right)
    for op in ["matmul", "mm", "bmm", "mv", "dot"]:
        p.apply(op, a, b)


@cases(quick=0)
def arguments(p):
    p.match = VALUE
    x, w = whole(p, torch.float32, 2, 3, 5), whole(p, torch.float32, 4, 5, strides=[1, 4])
    p.linear(x, w)
    p.linear(x, whole(p, torch.float32, 5))
    p.linear(x, w, whole(p, torch.float32, 3))
    p.linear(x, whole(p, torch.float16, 4, 5))
    p.mm(p.ordinary(torch.bool, 2, 2), p.ordinary(torch.bool, 2, 2))
    a, b = whole(p, torch.float32, 2, 4), p.given([[math.nan] * 5] * 2, torch.float32)
    p.addmm(b, a, w, beta=0, alpha=0.5)
    p.addmm(whole(p, torch.float64, 5), a, w)
    p.addmm(whole(p, torch.float32, 3, 2, 5), a, w)
    p.addmm_(whole(p, torch.float32, 2, 5), a, w)


@cases(dtype=[torch.float32, *HALVES], n=[3, 20], quick=0)
def four_bit_layer(p, dtype):
    p.match = VALUE
    codes = p.unpack_bits(p.ordinary(torch.uint8, 24, 2, 16, high=256), bits=4)
    levels = p.sub(p.cast(codes, dtype=dtype), 8)
    weights = p.reshape(p.mul(levels, whole(p, dtype, 24, 2, 1)), shape=[24, 64])
    p.hide(*p.results)
    p.relu(p.linear(whole(p, dtype, "n", 64), weights, whole(p, dtype, 24)))


def sequences(p, dtype, queries, keys, heads=2):
    """Positive values, so that no result cancels to less than its rounding errors."""
    p.match = CLOSE
    return (
        p.ordinary(dtype, 2, 2, queries, 8, low=-1, high=1),
        p.ordinary(dtype, 2, heads, keys, 8, low=-1, high=1),
        p.ordinary(dtype, 2, heads, keys, 8, low=1, high=3),
    )


@cases(dtype=FLOATS, queries=[12, 2], n=[21, 1, 0])
def attention(p, dtype, queries):
    operands = sequences(p, dtype, queries, "n")
    mask = p.ordinary(torch.bool, queries, "n")
    for tensor in (mask.value, p.inputs[-1][1]):
        tensor[1] = False
    p.scaled_dot_product_attention(*operands, mask)
    p.scaled_dot_product_attention(*operands, is_causal=True, scale=0.7)


@cases(dtype=[torch.float32], queries=[9, 1], quick=0)
def attention_arguments(p, dtype, queries):
    operands = sequences(p, dtype, queries, 5, heads=1)
    p.scaled_dot_product_attention(*operands)
    p.scaled_dot_product_attention(*operands, enable_gqa=True, is_causal=True)
    p.scaled_dot_product_attention(*operands, p.ordinary(dtype, 2, 2, 1, 5), enable_gqa=True)
    least = p.given([[torch.finfo(dtype).min] * 5], dtype)
    p.scaled_dot_product_attention(*operands, least)
    p.scaled_dot_product_attention(*operands, p.ordinary(dtype, 1, 4))
    p.scaled_dot_product_attention(*operands, p.ordinary(torch.int32, 1, 5))
    p.scaled_dot_product_attention(*sequences(p, dtype, queries, 5, heads=3), enable_gqa=True)
