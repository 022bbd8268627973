"""In-place updates, and which tensors alias which."""

import torch

from .program import cases


@cases(n=[6, 0, 1])
def through_views(p):
    x = p.ordinary(torch.float32, "n", 8)
    before, alias, product = p.clone(x), p.view(x, shape=["2*n", 4]), p.mul(x, 1)
    p.hide(p.add_(p.hide(p.slice(x, dim=1, start=1, step=3)), 10))
    p.hide(p.mul_(p.hide(p.t(alias)), p.ordinary(torch.float32, 4, 1)))
    p.hide(p.zero_(p.diagonal(x)))
    p.hide(p.sub_(product, before))


@cases()
def computed_values(p):
    y = p.add(p.hide(p.empty(size=[3, 5])), 1)
    p.hide(p.fill_(y, 0))
    z = p.add(p.ordinary(torch.float32, 3, 5), 1)
    p.cast(z, dtype=torch.float16)
    p.hide(p.copy_(p.hide(p.select(z, dim=0, index=1)), p.ordinary(torch.int32, 5)))
    p.cast(z, dtype=torch.float16)


@cases()
def reads_do_not_race_with_writes(p):
    x, y, z = (p.ordinary(torch.int32, 33, 33) for _ in range(3))
    p.hide(p.add_(x, p.hide(p.clone(p.hide(p.t(x))))))
    p.hide(p.copy_(y, p.hide(p.flip(y, dims=[0, 1]))))
    shifted = p.hide(p.clone(p.hide(p.slice(z, end=-1))))
    p.hide(p.copy_(p.hide(p.slice(z, start=1)), shifted))


@cases()
def inputs_swap(p):
    x, y = p.ordinary(torch.int32, 40), p.ordinary(torch.int32, 40)
    old = p.hide(p.clone(x))
    p.hide(p.copy_(x, y), p.copy_(y, old))


@cases()
def gather_waits_for_scatter(p):
    x, at = p.ordinary(torch.int32, 9), p.ordinary(torch.int64, 50, low=0, high=9)
    p.index(x, at)
    p.hide(p.index_put_(x, at, p.ordinary(torch.int32, 50), accumulate=True))
    p.index(x, at)


@cases(quick=0)
def through_other_dtypes(p):
    x = p.ordinary(torch.int32, 3, 4)
    halves = p.view(x, dtype=torch.int16)
    pairs = p.view(p.view(halves, dtype=torch.uint8), dtype=torch.int64)
    p.add_(p.select(halves, dim=1, index=3), 5)
    p.clone(pairs)
    p.bitwise_not_(p.select(pairs, dim=0, index=1))
    p.mul_(x, 3)
    p.neg_(p.view(p.ordinary(torch.int32, 4, low=1), dtype=torch.float32))


@cases(quick=0)
def rules(p):
    x, half = p.ordinary(torch.int32, 3, 4), p.ordinary(torch.float16, 3, 4)
    p.add_(half, p.ordinary(torch.float64, 4))
    p.mul_(x, p.ordinary(torch.int64, 3, 1))
    p.lt_(x, 2)
    p.masked_fill_(half, p.ordinary(torch.bool, 4), 2)
    p.cumsum_(x, dim=1)
    p.clamp_(half, min=0.5)
    p.unsqueeze_(p.clone(x), dim=1)
    p.t_(p.clone(x))
    expanded = p.expand(p.ordinary(torch.float32, 3, 1), size=[3, 4])
    p.add_(expanded, 1)
    p.fill_(expanded, 2)
    p.add_(x, 0.5)
    p.div_(x, 2)
    p.add_(p.ordinary(torch.int32, 4), x)
    p.view(p.t(x), shape=[12])


def random_step(p, x):
    """A view or a copy of x. Which of the two it is often depends on the layout."""
    pick, rank = p.random, len(x.shape)
    dim = pick.randrange(rank)
    size = x.shape[dim]
    order = pick.sample(range(rank), rank)
    factor = pick.choice([k for k in range(1, size + 1) if size % k == 0])
    steps = [
        lambda: p.permute(x, dims=order),
        lambda: p.permute(x, dims=order),
        lambda: p.slice(
            x, dim=dim, start=pick.randrange((size + 1) // 2), step=pick.choice([1, 2])
        ),
        lambda: p.flatten(x, start_dim=dim, end_dim=min(dim + 1, rank - 1)),
        lambda: p.reshape(x, shape=[factor, -1]),
        lambda: p.unflatten(x, dim=dim, sizes=[factor, -1]),
        lambda: p.contiguous(x),
        lambda: p.clone(x),
        lambda: p.add(x, 1),
        lambda: p.cast(x, dtype=torch.int32),
    ]
    if rank > 1:
        steps.append(lambda: p.select(x, dim=dim, index=pick.randrange(size)))
        steps.append(lambda: p.diagonal(x, dim1=order[0], dim2=order[1]))
    return pick.choice(steps)()


@cases(seed=range(60), quick=0)
def random_aliases(p, seed):
    tensors = [
        p.ordinary(torch.int32, 4, 6, 2, strides=[[12, 2, 1], [1, 8, 4], [30, 4, 1]][seed % 3])
    ]
    for step in range(12):
        x = p.random.choice(tensors[-3:])
        if step % 3 < 2:
            tensors.append(random_step(p, x))
        else:
            p.hide(p.add_(x, p.ordinary(torch.int32, *x.shape, low=10, high=999)))
    p.hide(*p.random.sample(tensors[1:], 4))
