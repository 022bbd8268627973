"""Arrays in a GPU's memory, and streams. A wait that is missing shows as stale data."""

import contextlib
import sys
import types

import kernsmith
import numpy as np
import pytest
from descriptors import CORNER, LOOK_UP, subtract
from numpy.testing import assert_array_equal
from sim_arrays import SimArray, Stream

A = np.arange(12, dtype=np.float32).reshape(3, 4)
B = A * A + 1
UNTOUCHED = np.full_like(A, -1)


@pytest.fixture
def program():
    return kernsmith.compile(subtract(), device="sim")


@pytest.mark.parametrize("has_stream", [False, True])
def test_new_arrays_wait_for_their_producers_and_are_complete(program, has_stream):
    a, b = SimArray.of(A), SimArray.of(B)
    b.fill_later(0, Stream())
    result = program(a, b, stream=Stream() if has_stream else None)
    assert type(result) is SimArray
    assert_array_equal(result.numpy(), A, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda handle: handle,
        lambda handle: types.SimpleNamespace(cuda_stream=handle),
        lambda handle: types.SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
    ],
)
def test_work_is_only_queued_on_the_given_stream(program, order, wrap):
    a, b, out = (SimArray.of(x.copy(order)) for x in (A, B, UNTOUCHED))
    b.fill_later(0, Stream())
    stream = Stream()
    program(a, b, out=out, stream=wrap(stream.ptr))
    assert_array_equal(out.numpy(), UNTOUCHED)
    program.synchronize(stream)
    assert_array_equal(out.numpy(), A)


def test_a_call_with_copies_can_be_captured(program):
    a, b, out = SimArray.of(A.copy("F")), SimArray.of(B), SimArray.of(UNTOUCHED.copy("F"))
    stream = Stream()
    program(a, b, out=out, stream=stream)
    with stream.capturing() as graph:
        program(a, b, out=out, stream=stream)
    b.fill_later(0, stream)
    graph[0]()
    stream.synchronize()
    assert_array_equal(out.numpy(), A)


def test_a_queued_fault_is_raised_by_synchronize():
    program = kernsmith.compile(LOOK_UP, device="sim")
    table, index, out = SimArray.of(A[0]), SimArray.of(np.array([9])), SimArray.of(A[0, :1])
    stream = Stream()
    program(table, index, out=out, stream=stream)
    with pytest.raises(ValueError, match="out of range"):
        program.synchronize(stream)


def test_a_shape_tensor_stays_on_the_host():
    program = kernsmith.compile(CORNER, device="sim")
    x = np.arange(42, dtype=np.float32).reshape(6, 7)
    size = np.array([2, 5], np.int32)
    assert_array_equal(program(SimArray.of(x), size).numpy(), x[:2, :5])
    assert_array_equal(program(SimArray.of(x), (2, 5)).numpy(), x[:2, :5])
    with pytest.raises(ValueError, match="input 'size' is a shape tensor, and must be on the host"):
        program(SimArray.of(x), SimArray.of(size))


def test_arrays_in_the_wrong_place_are_refused(program):
    a = SimArray.of(A)
    with pytest.raises(ValueError, match="'b' is on the host, but input 'a' is on CUDA device 0"):
        program(a, B)
    for device in ("cpu", "sim:sm_90"):
        with pytest.raises(ValueError, match=f"CUDA device 0, but the program is for '{device}'"):
            kernsmith.compile(subtract(), device=device)(a, a)
    with pytest.raises(ValueError, match="input 'b' is not aligned to its 4-byte elements"):
        program(a, SimArray(a.address + 1, A.shape, (4, 12), A.dtype))


@pytest.fixture(scope="module")
def cupy():
    """The little of CuPy that we use. CuPy itself needs the CUDA runtime, and so a real GPU."""

    class ndarray(SimArray):
        __module__ = "cupy"
        device = contextlib.nullcontext()
        flags = None

    stream = Stream()
    module = types.ModuleType("cupy")
    module.ndarray = ndarray
    module.asarray = lambda array: array
    module.empty = lambda shape, dtype: ndarray.of(np.full(shape, -1, dtype))
    module.cuda = types.SimpleNamespace(get_current_stream=lambda: stream)
    sys.modules["cupy"] = module
    yield module
    del sys.modules["cupy"]


def test_cupy_gives_the_stream_and_the_memory(program, cupy):
    a, b = cupy.ndarray.of(A), cupy.ndarray.of(B)
    result = program(a, b)
    assert (type(result), result.owner) == (cupy.ndarray, None)
    assert_array_equal(result.numpy(), UNTOUCHED)
    cupy.cuda.get_current_stream().synchronize()
    assert_array_equal(result.numpy(), A - B)

    # Another library may reuse its array as soon as the call returns.
    assert_array_equal(program(a, SimArray.of(B)).numpy(), A - B)
