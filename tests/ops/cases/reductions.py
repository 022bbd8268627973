"""Reductions, scans, softmax and the norms."""

import math

import torch

from .program import BITS, CLOSE, DTYPES, FLOATS, VALUE, cases

INF, NAN = math.inf, math.nan


@cases(dtype=DTYPES, n=[37, 0, 1])
def every_reduction(p, dtype):
    x = p.ordinary(dtype, 3, "n", low=-1.5 if dtype.is_floating_point else None)
    p.match = CLOSE
    for op in ["sum", "nansum", "prod", "cumsum", "cumprod", "logsumexp", "count_nonzero"]:
        p.apply(op, x, dim=1, widened=dtype.is_floating_point and op != "count_nonzero")
    for op in ["mean", "nanmean", "var", "std", "var_mean", "std_mean", "vector_norm"]:
        p.apply(op, x, dim=1)
    p.match = VALUE
    for op in ["amax", "amin", "aminmax", "max", "min", "any", "all", "cummax", "cummin"]:
        p.apply(op, x, dim=1)
    if dtype != torch.bool:
        p.argmax(x, dim=1)
        p.argmin(x, dim=1)


@cases(dtype=[torch.float32, torch.int16], shape=[[3, 4, 5], [], [1], [2, 0, 3]], quick=0)
def dimensions(p, dtype, shape):
    x = p.ordinary(dtype, *shape)
    p.match = CLOSE
    for op in ["sum", "prod", "max", "min", "argmax", "any", "mean", "var"]:
        p.apply(op, x)
    for dim in [0, -1, [0, 2], [-1, 0, 1], [], 3, [0, 0]]:
        for op in ["sum", "amax", "all"]:
            p.apply(op, x, dim=dim, keepdim=p.random.random() < 0.5)
    for dim in [0, -1]:
        p.min(x, dim=dim, keepdim=True)
        p.argmin(x, dim=dim)
        p.cumsum(x, dim=dim)
        p.cummax(x, dim=dim)
        p.softmax(x, dim=dim, dtype=torch.float32)


@cases(quick=0)
def attributes(p):
    x = p.ordinary(torch.float32, 4, 9)
    byte = p.ordinary(torch.uint8, 4, 9, high=256)
    p.sum(byte, dim=1, dtype=torch.uint8)
    p.sum(byte, dim=1, dtype=torch.bool)
    p.cumsum(byte, dim=1, dtype=torch.int16)
    p.sum(x, dim=0, dtype=torch.int32)
    p.match = CLOSE
    p.mean(byte, dtype=torch.float64)
    p.var(x, dim=[0, 1], correction=0)
    p.var(x, dim=0, correction=5)
    p.std(x, dim=1, unbiased=False, keepdim=True)
    for order in [0, 1, 3, -1, 0.5, INF, -INF]:
        p.vector_norm(x, ord=order, dim=0)


@cases(dtype=FLOATS)
def nans_ties_and_infinities(p, dtype):
    rows = [
        [1, 3, 3, 0, 0],
        [1, NAN, 9, NAN, -9],
        [-INF] * 5,
        [-INF, -INF, 0, -INF, 1],
        [INF, 1, 2, INF, 0],
    ]
    x = p.given(rows, dtype)
    p.match = VALUE
    for op in ["max", "min", "cummax"]:
        p.apply(op, x, dim=1)
    p.argmax(p.hide(p.t(x)))
    p.match = CLOSE
    for op in ["softmax", "log_softmax", "_safe_softmax", "logsumexp", "nansum"]:
        p.apply(op, x, dim=1)


@cases()
def accuracy(p):
    p.match = BITS
    p.sum(p.input(torch.ones(5000, dtype=torch.bfloat16)))
    p.sum(p.input(torch.full([5000], 255, dtype=torch.uint8)))
    p.sum(p.given([2**62, 1, -(2**61)], torch.int64))
    p.match = CLOSE
    p.var(p.ordinary(torch.float32, 2, 300, low=9999, high=10001), dim=1)
    p.softmax(p.hide(p.mul(p.ordinary(torch.float32, 3, 9), 1.1e30)), dim=1)


@cases(dtype=FLOATS, n=[5, 0, 1])
def norms(p, dtype):
    x = p.ordinary(dtype, "n", 6, 7)
    row, channel = (lambda: p.ordinary(dtype, 7)), (lambda: p.ordinary(dtype, 6, low=0.5))
    p.match = CLOSE
    p.softmax(x, dim=0)
    p.log_softmax(x, dim=-1, widened=True)
    p.layer_norm(x, row(), row(), normalized_shape=[7])
    p.layer_norm(x, None, p.ordinary(dtype, 6, 7), normalized_shape=[6, 7], eps=0.1)
    p.native_layer_norm(x, row(), normalized_shape=[7])
    p.layer_norm(x, normalized_shape=[6])
    p.rms_norm(x, row(), normalized_shape=[7], eps=1e-6)
    p.rms_norm(p.hide(p.mul(x, 1e-3)), normalized_shape=[7])
    p.group_norm(x, channel(), channel(), num_groups=3, widened=True)
    p.native_group_norm(x, num_groups=2, widened=True)
    p.group_norm(x, num_groups=4)
    p.batch_norm(x, channel(), channel(), channel(), channel(), widened=True)
