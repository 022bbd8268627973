"""The five ways in which other compilers have failed people who run quantised models."""

import dataclasses
from collections import namedtuple

import kernsmith
import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor


def random_bytes(*shape):
    return torch.randint(0, 256, shape, dtype=torch.uint8)


@pytest.mark.parametrize("bits", range(1, 9))
def test_unpacking_bits_is_one_kernel(backend, bits):
    def unpack(packed):
        masks = torch.ones(8, dtype=torch.uint8) << torch.arange(8, dtype=torch.uint8)
        stream = ((packed.unsqueeze(-1) & masks) > 0).reshape(-1)
        fields = F.pad(stream, (0, -stream.numel() % bits)).reshape(-1, bits)
        weights = torch.pow(2, torch.arange(bits - 1, -1, -1))
        return (fields * weights).sum(-1).to(torch.uint8)

    packed = random_bytes(1001)
    backend.check(unpack, packed)
    assert len(backend.explain(unpack, packed).kernels) == 1


def test_dequantising_with_literal_shifts_is_one_kernel(backend):
    def dequantise(packed, scales):
        fields = (packed[..., None] >> torch.tensor([0, 4], dtype=torch.uint8)) & 15
        groups = (fields.reshape(*scales.shape, -1).to(scales.dtype) - 8) * scales[..., None]
        return groups.flatten(1)

    arguments = random_bytes(5, 96), torch.rand(5, 6, dtype=torch.bfloat16)
    backend.check(dequantise, *arguments, close={"rtol": 0, "atol": 0})
    assert len(backend.explain(dequantise, *arguments).kernels) == 1


class Batch:
    def __init__(self, tensors, mask):
        self.tensors, self.mask = tensors, mask

    def decompose(self):
        return self.tensors, self.mask


@dataclasses.dataclass
class Sample:
    values: torch.Tensor
    scale: float


Pair = namedtuple("Pair", "first second")


def test_an_object_that_holds_tensors_and_a_mask(backend):
    def shrink(batch):
        tensors, mask = batch.decompose()
        mask = F.interpolate(mask[None].float(), size=(3, 4)).bool()[0]
        return Batch(tensors[..., ::2, ::2].masked_fill(mask[:, None], 0), mask)

    batch = Batch(torch.randn(2, 3, 6, 8), torch.rand(2, 6, 8) > 0.5)
    got = backend.compile(shrink)(batch)
    assert type(got) is Batch
    assert_close(got.decompose(), shrink(batch).decompose())


def test_dataclasses_and_named_tuples_keep_their_types(backend):
    def step(sample, pair):
        return Sample(sample.values * sample.scale, 1.0), Pair(pair.second + 1, pair.first)

    arguments = Sample(torch.randn(7), 2.5), Pair(torch.randn(3), torch.arange(4))
    (sample, pair), expected = backend.compile(step)(*arguments), step(*arguments)
    assert (type(sample), type(pair)) == (Sample, Pair)
    assert_close((sample.values, pair), (expected[0].values, expected[1]))
    assert pair.second is arguments[1].first


def test_jagged_tensors(backend):
    def block(x, weight):
        return F.layer_norm(F.gelu(x) * weight, [8]) + x

    compiled = backend.compile(block, dynamic=None)
    for lengths in ([3, 1, 5], [2, 9, 4], [1, 1, 6, 2]):
        x = torch.nested.nested_tensor([torch.randn(n, 8) for n in lengths], layout=torch.jagged)
        weight = torch.randn(8)
        got = compiled(x, weight)
        assert got.is_nested
        assert_close(got.unbind(), block(x, weight).unbind())


class Tagged(torch.Tensor):
    pass


class Shifted(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        function = torch.cos if function is torch.sin else function
        return super().__torch_function__(function, types, arguments, keywords or {})


@pytest.mark.parametrize("subclass", [Tagged, Shifted])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_plain_subclasses_pass_through(backend, subclass, requires_grad):
    def function(x, y):
        return torch.sin(x) * y, x[1:]

    x, y = torch.randn(9).as_subclass(subclass), torch.randn(9, requires_grad=requires_grad)
    got, expected = backend.compile(function)(x, y), function(x, y)
    assert [type(result) for result in got] == [subclass, subclass]
    assert_close(got, expected)
    if requires_grad:
        assert_close(*(torch.autograd.grad(result[0].sum(), y) for result in (got, expected)))


def test_wrapper_subclasses_pass_through(backend):
    def function(x):
        return x.mul_(2).softmax(0)

    ours = TwoTensor(torch.randn(6), torch.randn(6))
    eagers = ours.clone()
    got, expected = backend.compile(function)(ours), function(eagers)
    assert type(got) is TwoTensor
    assert_close((got.a, got.b, ours.a, ours.b), (expected.a, expected.b, eagers.a, eagers.b))


def test_one_tensor_passed_twice(backend):
    def function(a, b):
        a.add_(1)
        return a * b

    compiled, x = backend.compile(function), torch.arange(5.0)
    assert_close(compiled(x, x), torch.arange(1.0, 6) ** 2)
    assert_close(compiled(x, torch.full([5], 2.0)), torch.arange(2.0, 7) * 2)
    assert_close(x, torch.arange(2.0, 7))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: torch.empty(x.shape) + 1,
        lambda x: x.softmax(1),
        lambda x: x.t()[1:],
        lambda x: x.sum(0).to(torch.int32),
        lambda x: x @ x.t(),
    ],
)
def test_fill_after_any_op(backend, make):
    def function(x):
        y = make(x)
        first = y[0]
        y.fill_(3)
        return y + 1, first * 2

    backend.check(function, torch.randn(4, 5), fallback=True)


def test_one_value_cast_twice(backend):
    def function(x):
        y = x * 300
        narrow, whole = y.half(), y.int()
        y.fill_(0)
        return narrow, whole, narrow.float() + y

    backend.check(function, torch.randn(33), close={"rtol": 0, "atol": 0})


def test_a_bounded_dim_compiles_once(backend):
    def function(x, weight):
        return F.rms_norm(x, [16], weight).cumsum(0)[1:]

    compiled, weight = backend.compile(function, dynamic=None), torch.randn(16)
    first = torch.randn(12, 16)
    torch._dynamo.mark_dynamic(first, 0, min=3, max=100)
    compiled(first, weight)
    graphs, compiles = counters["stats"]["unique_graphs"], kernsmith.stats()["compiles"]
    for rows in (3, 16, 37, 100):
        backend.check(function, torch.randn(rows, 16), weight, compiled=compiled)
    assert (counters["stats"]["unique_graphs"], kernsmith.stats()["compiles"]) == (graphs, compiles)


def test_a_shape_tensor_sets_an_outputs_size(backend):
    def crop(image, size):
        height, width = size.tolist()
        for value, most in ((height, 12), (width, 20)):
            torch._check(value >= 0)
            torch._check(value <= most)
        return image[:, :height, :width] * 2 + torch.arange(width)

    compiled, image = backend.compile(crop), torch.randn(3, 12, 20)
    for size in ([5, 7], [12, 20], [1, 1], [0, 4]):
        backend.check(crop, image, torch.tensor(size, device="cpu"), compiled=compiled)
    with pytest.raises(RuntimeError, match="<= 12"):
        compiled(image, torch.tensor([13, 2], device="cpu"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "places",
    [
        [slice(0, 6, 2), slice(1, 4, 2)],  # A gap.
        [slice(0, 4), slice(3, 6)],  # An overlap.
        [slice(0, 6, 3), slice(1, 6, 3)],
        [slice(2, 6, 3), slice(0, 6, 3), slice(1, 6, 3)],
        [5, slice(1, 5), 0],
        [slice(0, 3), slice(3, 6), slice(0, 3)],
    ],
)
def test_assigned_slices_need_not_cover_their_tensor_once(backend, places):
    def function(x):
        y = torch.full_like(x, 7)
        for turn, place in enumerate(places):
            y[:, place] = x[:, place] + turn
        return y

    backend.check(function, torch.randn(6, 6))
