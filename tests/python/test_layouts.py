"""Arrays that do not lie in memory as the descriptor says, on the host and on a GPU."""

import kernsmith
import numpy as np
import pytest
from descriptors import ACCUMULATE, SUM_AND_DIFFERENCE, copy, subtract
from numpy.testing import assert_array_equal
from sim_arrays import SimArray


class Place:
    """Where a test's arrays and program are."""

    def __init__(self, name):
        self.device, _, memory = name.partition("+")
        self.put = SimArray.of if memory else lambda array: array
        self.get = SimArray.numpy if memory else lambda array: array

    def compile(self, source):
        return kernsmith.compile(source, device=self.device)


@pytest.fixture(params=["cpu", "sim", "sim+memory"])
def place(request):
    return Place(request.param)


def random_view(rng, shape, dtype):
    """With any order of axes, steps in both directions, and an offset."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 2, -1, -3], len(shape))
    sizes = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    offset = rng.integers(4)
    base = rng.integers(0, 100, offset + np.prod(sizes)).astype(dtype)[offset:].reshape(sizes)
    return base[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_any_view_is_read_and_written(place, dtype, rng):
    program = place.compile(copy(dtype, rank=3))
    for _ in range(25):
        shape = rng.choice([0, 1, 2, 3, 8, 17], 3, p=[0.02, 0.2, 0.2, 0.2, 0.19, 0.19])
        x = random_view(rng, shape, dtype)
        out = place.put(random_view(rng, shape, dtype))
        program(place.put(x), out=out)
        assert_array_equal(place.get(out), x)
        assert_array_equal(place.get(program(place.put(x))), x, strict=True)


def test_a_broadcast_and_read_only_input(place):
    row = np.arange(5, dtype=np.float32)
    a, b = np.broadcast_to(row, (5, 5)), np.broadcast_to(row[:, None], (5, 5))
    assert_array_equal(place.get(place.compile(subtract())(place.put(a), place.put(b))), a - b)


def test_an_update_reaches_the_view_and_nothing_else(place, rng):
    base = rng.random((6, 8), np.float32)
    step = rng.random((4, 6), np.float32)
    expected = base.copy()
    expected.T[::-2] += step

    whole = place.put(base)
    if whole is base:
        view = base.T[::-2]
    else:
        view = SimArray(whole.address + 7 * 4, (4, 6), (-8, 32), np.float32)
    assert place.compile(ACCUMULATE)(view, place.put(step)) is None
    assert_array_equal(place.get(whole), expected)


def test_an_output_may_be_an_input(place, rng):
    a, b = rng.random((2, 9, 9), np.float32)
    expected = a - b
    a = place.put(a)
    assert place.compile(subtract())(a, place.put(b), out=a) is a
    assert_array_equal(place.get(a), expected)


def test_writes_that_overlap_are_refused_whatever_the_strides(place):
    for x in (np.ones((4, 4), np.float32), np.ones((4, 4), np.float32).T[::-1]):
        x, other = place.put(x), place.put(np.ones((4, 4), np.float32))
        with pytest.raises(ValueError, match="'total' is written, and must not overlap input 'st"):
            place.compile(ACCUMULATE)(x, x)
        with pytest.raises(ValueError, match="'sum' is written, and must not overlap output 'dif"):
            place.compile(SUM_AND_DIFFERENCE)(other, other, out=(x, x))
        assert_array_equal(place.get(x), 1)

    repeated = np.lib.stride_tricks.as_strided(np.ones(4, np.float32), (4, 4), (0, 4))
    with pytest.raises(ValueError, match="its strides let elements overlap"):
        place.compile(ACCUMULATE)(place.put(repeated), other)


def test_declared_strides(place, rng):
    x = rng.random((5, 12), np.float32)
    pitched = {"strides": ["pitch", 1]}
    program = place.compile(copy("float32", 2, pitched, {"strides": [2, "2*m + 1"]}, ["pitch"]))
    for view in (x[:, :7], x.T, x[:, ::2], x[:1], x[:0]):
        y = place.get(program(place.put(view)))
        assert_array_equal(y, view)
        assert len(view) < 2 or y.strides == (8, 4 * (2 * len(view) + 1))


def test_declared_strides_that_overlap_must_be_met(place):
    program = place.compile(copy("float32", 2, {"strides": [0, 1]}))
    rows = np.broadcast_to(np.arange(3, dtype=np.float32), (2, 3))
    assert_array_equal(place.get(program(place.put(rows))), rows)
    with pytest.raises(ValueError, match="input 'x' must have the descriptor's strides"):
        program(place.put(rows.copy()))


def test_numpy_arrays_that_dlpack_cannot_describe(device):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    misaligned = np.frombuffer(bytearray(b"\0" + values.tobytes()), np.float32, offset=1)
    misaligned = misaligned.reshape(2, 3)
    records = np.zeros((2, 3), "u1,f4")
    records["f1"] = values
    accumulate = kernsmith.compile(ACCUMULATE, device=device)
    for step in (values.astype(">f4"), records["f1"]):
        accumulate(misaligned, step)
        with pytest.raises(ValueError, match=r"input 'total' .* byte-swapped or lies in packed"):
            accumulate(step, values)
    assert_array_equal(misaligned, 3 * values)


def test_a_read_only_array_is_never_written(device):
    x = np.frombuffer(bytes(16), np.float32).reshape(2, 2)
    ones = np.ones((2, 2), np.float32)
    with pytest.raises(ValueError, match=r"input 'total' .* is read-only"):
        kernsmith.compile(ACCUMULATE, device=device)(x, ones)
    with pytest.raises(ValueError, match=r"output 'y' .* is read-only"):
        kernsmith.compile(subtract(), device=device)(ones, x, out=x)
    assert_array_equal(x, 0)
