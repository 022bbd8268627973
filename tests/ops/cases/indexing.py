"""Reads and writes through index tensors."""

import torch

from .program import DTYPES, VALUE, cases


def positions(p, size, *shape, dtype=torch.int64, negative=False):
    return p.ordinary(dtype, *shape, low=-size if negative else 0, high=size)


def whole_numbers(p, dtype, *shape):
    """Small enough that totals are exact in any order."""
    values = torch.randint(4, p.resolve(list(shape)), generator=p.generator)
    return p.input(values.to(dtype), list(shape))


@cases(dtype=[torch.float16, torch.bool], n=[7, 0, 1])
def reads(p, dtype):
    x = p.ordinary(dtype, 4, 5, 6)
    p.gather(x, positions(p, 5, 3, "n", 6), dim=1)
    p.index_select(x, positions(p, 6, "n", dtype=torch.int32), dim=-1)
    p.embedding(p.ordinary(dtype, 9, 5), positions(p, 9, 2, "n"))
    p.take(x, positions(p, 120, "n", 2, negative=True))
    a, b = (
        positions(p, 4, "n", 1, negative=True),
        positions(p, 4, 3, dtype=torch.int32, negative=True),
    )
    p.index(x, None, a, b)
    p.index(x, a, None, b)
    p.masked_scatter(x, p.ordinary(torch.bool, 5, 1), p.ordinary(dtype, 12, 10))


@cases(quick=0)
def odd_shapes(p):
    x, lone = p.ordinary(torch.int32, 4, 1, 3), p.ordinary(torch.int32)
    zero, zeros = p.given(0, torch.int64), p.given([0], torch.int64)
    for index in [zero, zeros]:
        for source in [x, lone, p.ordinary(torch.int32, 3)]:
            p.gather(source, index, dim=0)
            p.index_select(source, index, dim=0)
            p.index_fill(source, index, 5, dim=0)
            p.scatter(source, index, 5, dim=0)
        p.index(x, index)
        p.index(x, None, index)
        p.index_add(lone, index, lone, dim=0)
    p.gather(x, positions(p, 3, 5, 1, 3), dim=2)
    p.index(x, zeros, zeros, zeros, zeros)


@cases(quick=0, index=[-5, -1, 4, 2**32])
def out_of_range(p, index):
    x, at = p.ordinary(torch.float32, 4), p.given([index], torch.int64)
    one = p.ordinary(torch.float32, 1)
    p.index(x, at)
    p.take(x, at)
    p.index_put(x, at, one)
    p.index_fill(x, at, 1, dim=0)
    for op in ["gather", "index_select"]:
        p.apply(op, x, at, dim=0)
    for op in ["scatter", "scatter_add", "index_add", "index_copy"]:
        p.apply(op, x, at, one, dim=0)
    p.embedding(p.ordinary(torch.float32, 4, 2), at)
    p.floor_divide(at, p.given([0], torch.int64))


@cases(dtype=DTYPES, n=[7, 0])
def writes(p, dtype):
    p.match = VALUE
    x = whole_numbers(p, dtype, 5, 3)
    distinct = p.given([3, 0, 4], torch.int64)
    elements, rows = positions(p, 5, "n", 2), positions(p, 5, "n")
    source = whole_numbers(p, dtype, "n", 3)
    p.scatter(x, p.given([[2, 0], [1, 2]], torch.int64), x, dim=1)
    p.scatter(x, elements, 1, dim=0)
    p.scatter_add(x, elements, source, dim=0)
    p.scatter_reduce(x, elements, source, dim=0, reduce="amax", include_self=False)
    p.index_add(x, rows, source, dim=0, alpha=1 if dtype == torch.bool else 2)
    p.index_copy(x, distinct, whole_numbers(p, dtype, 3, 3), dim=0)
    p.index_fill(x, rows, 1, dim=0)
    p.index_reduce(x, rows, source, dim=0, reduce="prod")
    p.index_put(x, distinct, whole_numbers(p, dtype, 1, 3))
    p.index_put(x, positions(p, 5, "n", negative=True), source, accumulate=True)
    p.index_put(x, p.ordinary(torch.bool, 5), whole_numbers(p, dtype, 3), accumulate=True)
    p.index_put(x, None, p.ordinary(torch.bool, 3), whole_numbers(p, dtype))


@cases(dtype=[torch.float32, torch.int16], quick=0)
def reducing_writes(p, dtype):
    p.match = VALUE
    x, source = (
        p.input(torch.randint(-4, 4, [n, 3], generator=p.generator).to(dtype)) for n in (6, 5)
    )
    elements = positions(p, 6, 5, 3)
    for reduce in ["sum", "prod", "mean", "amax", "amin"]:
        for include_self in [True, False]:
            p.scatter_reduce(x, elements, source, dim=0, reduce=reduce, include_self=include_self)
    for reduce in ["add", "multiply"]:
        p.scatter(x, elements, source, dim=0, reduce=reduce)
