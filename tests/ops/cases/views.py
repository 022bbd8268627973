"""Views, copies that rearrange, and new tensors."""

import torch

from .program import CLOSE, DTYPES, FLOAT8, cases

LAYOUTS = {"plain": None, "permuted": [1, "4*n", "n"], "gapped": [61, 13, 2], "expanded": [0, 6, 1]}


@cases(layout=LAYOUTS, n=[5, 0, 1])
def shapes(p, layout):
    x = p.ordinary(torch.float32, "n", 6, 4, strides=LAYOUTS[layout])
    p.reshape(x, shape=[-1, 8])
    p.reshape(x, shape=["2*n", 3, 2, 2])
    p.reshape(x, shape=[7, -1])
    p.reshape_as(x, p.ordinary(torch.int8, "24*n"))
    p.view(x, shape=["n", 2, 3, 4])
    p.view_as(x, p.ordinary(torch.int8, "n", 6, 2, 2))
    p.flatten(x, start_dim=1)
    p.unflatten(x, dim=1, sizes=[-1, 2])
    p.alias(x)
    p.permute(x, dims=[2, 0, -2])
    p.movedim(x, source=[0, 1], destination=[2, 0])
    p.transpose(x, dim0=0, dim1=-1)
    raised = p.unsqueeze(x, dim=-2)
    p.squeeze(raised, dim=[1, 2])
    p.expand(raised, size=[2, -1, -1, 3, 4])
    p.expand(x, size=["n", 6, 5])
    p.expand_as(p.ordinary(torch.int8, 6, 1), x)
    p.broadcast_tensors(p.ordinary(torch.int8, 6, 1), p.ordinary(torch.bool, "n", 1, 2))
    p.contiguous(x)
    p.t(p.ordinary(torch.int8, "n", 3))


@cases(n=[7, 0, 1, 2, 12])
def parts(p):
    x = p.ordinary(torch.int16, "n", 6)
    p.slice(x, start=1, end=-1, step=2)
    p.narrow(x, dim=1, start=-4, length=3)
    p.narrow(x, dim=0, start=1, length="n - 2")
    p.select(x, dim=0, index=-2)
    p.diagonal(x, offset=-1)
    p.unfold(x, dimension=0, size=3, step=2)
    p.as_strided(x, size=["n", 2], stride=[5, 3], storage_offset=1)
    p.split(x, split_size=4, dim=1)
    p.split_with_sizes(x, split_sizes=["n // 2", 0, "n - n // 2"])
    p.chunk(x, chunks=2)
    p.unbind(p.hide(p.slice(x, dim=1, step=4)), dim=1)
    p.slice_scatter(x, p.ordinary(torch.int16, "n // 2", 6), start=1, step=2)
    p.select_scatter(x, p.ordinary(torch.int16, "n"), dim=1, index=-1)
    p.diagonal_scatter(x, p.ordinary(torch.int16, "min(n, 4)"), offset=2)
    p.as_strided_scatter(x, p.ordinary(torch.int16, "n", 2), size=["n", 2], stride=[5, 2])


@cases(n=[7, 0, 1, 3], quick=0)
def slice_bounds(p):
    x = p.ordinary(torch.int32, "n")
    ends = [None, 2, -2, 2**63 - 1, -(2**63), "n - 2", "n // 2"]
    for start in ends:
        for end in ends:
            p.slice(x, start=start, end=end, step=p.random.choice([1, 1, 2, 3, "n + 1"]))


@cases(source=[torch.int32, *DTYPES[:4], torch.uint8, torch.int64])
def other_dtypes(p, source):
    x = p.ordinary(source, 3, 16)
    for target in [torch.uint8, torch.int16, torch.float16, torch.float32, torch.int64]:
        p.view(x, dtype=target)
    p.view(p.hide(p.slice(x, dim=1, start=8)), dtype=torch.int64)
    p.view(p.hide(p.t(x)), dtype=torch.int16)


@cases(dtype=[torch.float16, torch.bool, torch.int64, FLOAT8[0]], n=[5, 0, 1])
def rearranging(p, dtype):
    x, y = p.ordinary(dtype, 2, "n", 4), p.ordinary(dtype, 2, 3, 4)
    p.cat(x, y, p.ordinary(dtype, 0), x, dim=1)
    p.cat(*[x, y] * 5, dim=-2)
    p.cat(x, y, dim=2)
    p.cat(y, p.ordinary(torch.int8, 1, 3, 4))
    p.stack(x, x, dim=-1)
    p.flip(x, dims=[1, 2])
    p.roll(x, shifts=[2, -7], dims=[1, 2])
    p.roll(x, shifts=3)
    p.repeat(x, repeats=[2, 1, 3, 1])
    p.tile(y, dims=["n", 2])
    p.repeat_interleave(x, repeats=3, dim=1)
    p.tril(x, diagonal=-1)
    p.triu(x, diagonal="2 - n")
    p.constant_pad_nd(x, pad=[1, -2, 2, 1], value=1)
    p.reflection_pad1d(y, padding=[3, 1])
    p.replication_pad1d(y, padding=[5, 0])


@cases(mode=["circular", "reflect", "replicate", "constant"], n=[5, 1, 3])
def padding(p, mode):
    x = p.ordinary(torch.float32, 2, "n", 6)
    for pad in [[2, 3], [0, 1, 2, 1], [-1, 2], [2, -2], ["n - 1", "3 - n"], [7, 0], [1]]:
        p.pad(x, pad=pad, mode=mode)


@cases(n=[7, 0, 1])
def creation(p):
    x = p.ordinary(torch.int16, "n", 2)
    p.arange(end="n")
    p.arange(start="2*n", end=-1, step=-3, dtype=torch.float16)
    p.arange(start=0.0, end="n")
    p.arange(start=3, end="n")
    p.eye(n="n", m=3)
    p.constant(data=[[1, 2], [3, 2**40]])
    p.constant(data=[0.1, float("-inf"), -0.0, True], dtype=torch.bfloat16)
    p.scalar_tensor(3)
    p.full("n", size=[2])
    p.full(0.1, size=["n", 2])
    for op in ["zeros", "ones", "empty"]:
        p.apply(op, size=["n", 3], dtype=torch.int8)
        p.apply(op + "_like", x)
    p.empty_strided(size=[2, 3], stride=[1, 2])
    p.full_like(x, 2.5, dtype=torch.float64)
    p.fill(x, 7)
    p.copy(x, p.ordinary(torch.float32, 2))
    p.clone(x)
    p.to(x, dtype=torch.float16)
    p.type_as(x, p.ordinary(torch.float64))
    p.match = CLOSE
    p.arange(start=-1.5, end=2, step=0.3)
    p.linspace(start=-1, end=2.5, steps="n")
    p.linspace(start=0, end=12, steps=5, dtype=torch.int32)


@cases()
def vector_dtypes(p):
    for dtype, name, lanes in [
        (torch.uint8, "uint8", 1),
        (torch.uint8, "uint8", 4),
        (torch.float16, "float16", 2),
    ]:
        values = torch.arange(3 * 5 * lanes).to(dtype).reshape(5, 3, lanes).transpose(0, 1)
        p.add(p.input(values, [3, 5], [1, 3], dtype=f"{name}x{lanes}"), 1)
