"""Sorts, searches and counts."""

import torch

from .program import CLOSE, DTYPES, FLOATS, INTEGERS, VALUE, cases


@cases(dtype=DTYPES, n=[37, 0, 1, 2, 300, 1000], quick=1)
def sorts_are_stable(p, dtype):
    x = p.ordinary(dtype, 3, "n", specials=0.4)
    p.sort(x, dim=1, stable=True)
    p.sort(x, dim=1, descending=True, stable=True)
    p.argsort(x, dim=0, stable=True)


@cases(dtype=[torch.bfloat16, torch.int64, torch.float32], n=[500, 5, 2], quick=2)
def first_few(p, dtype):
    x = p.ordinary(dtype, 2, "n", specials=0.1)
    p.topk(x, k=5, dim=1)
    p.topk(x, k="n // 2", dim=1, largest=False)
    p.topk(x, k=0, dim=1)


@cases(length=[20_011], k=[50, 3000, 20_011], dtype=[torch.float32, torch.int64], quick=1)
def rows_of_several_runs(p, length, k, dtype):
    p.topk(p.ordinary(dtype, 2, length, low=-3000, high=3000, specials=0.001), k=k, dim=1)
    # Here every element beats all those before it.
    p.topk(p.input(torch.arange(length).to(dtype)), k=k, dim=0)


@cases(dtype=[torch.float32, torch.int16], n=[9, 1, 10], quick=1)
def order_statistics(p, dtype):
    x = p.input(
        torch.randperm(3 * p.dims["n"], generator=p.generator).view(3, -1).to(dtype), [3, "n"]
    )
    p.kthvalue(x, k="(n + 1) // 2", dim=1)
    p.median(x, dim=1, keepdim=True)
    p.median(x)
    holes = p.given([[3, torch.nan, 1, 2], [torch.nan, 5, 4, torch.nan]], torch.float32)
    p.median(holes, dim=1)
    p.nanmedian(holes, dim=1)


@cases(quick=0)
def a_scalar_is_a_row_of_one(p):
    x = p.ordinary(torch.float32)
    p.sort(x, dim=0)
    p.topk(x, k=1, dim=-1)
    p.topk(x, k=2, dim=0)


@cases(dtype=[*FLOATS, *INTEGERS], n=[21, 1, 64], quick=1)
def searches(p, dtype):
    rows = p.ordinary(dtype, 2, "n", specials=0.2)
    ordered, order = p.sort(rows, dim=1, stable=True)
    x = p.ordinary(dtype, 2, 30, specials=0.2)
    p.searchsorted(ordered, x)
    p.searchsorted(rows, x, order, side="right", out_int32=True)
    p.bucketize(x, p.hide(p.select(ordered, dim=0, index=0)), right=True)


@cases(n=[50, 1], quick=1)
def counts(p):
    classes = p.ordinary(torch.int64, "n", low=0, high=7)
    p.bincount(classes, minlength=9)
    p.one_hot(classes, num_classes=7)
    x = p.ordinary(torch.float32, "n", 3)
    p.histc(x, bins=6, min=-3, max=2)
    p.histc(x, bins=4)
    p.histc(p.hide(p.cast(classes, dtype=torch.float32)), bins=7, min=0, max=6)
    p.match = CLOSE
    p.bincount(classes, p.ordinary(torch.float32, "n"), minlength=7)


@cases(quick=0)
def classes_out_of_range(p):
    p.one_hot(p.given([0, 3], torch.int64), num_classes=3)
    p.one_hot(p.given([-1], torch.int64), num_classes=3)
    p.bincount(p.given([0, 3], torch.int64), minlength=3)
    p.histc(p.ordinary(torch.float32, 3), bins=0)
    p.histc(p.ordinary(torch.float32, 3), bins=2, min=2, max=1)
    p.histc(p.given([1, torch.nan], torch.float32), bins=2)
    p.histc(p.given([1, torch.inf], torch.float32), bins=2)
    p.neg(p.ordinary(torch.float32, 3))


@cases(dtype=[torch.float32, torch.bfloat16], n=[40, 0, 3, 300], quick=1)
def groups_of_rows(p, dtype):
    p.match = VALUE
    rows = p.dims["n"]
    x = p.input(torch.randint(-3, 4, [rows, 24], generator=p.generator).to(dtype), ["n", 24])
    matrices = p.input(torch.randint(-3, 4, [5, 24, 20], generator=p.generator).to(dtype))
    ends = p.given([0, rows // 3, rows // 3, rows // 2, rows * 9 // 10], torch.int32)
    p.apply("_grouped_mm", x, matrices, ends)
