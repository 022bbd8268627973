"""CuPy itself, on a real GPU. test_cuda_arrays.py has a stand-in for it on the simulator."""

import importlib

import kernsmith
import numpy as np
import pytest
from descriptors import ACCUMULATE, LOOK_UP, copy, subtract
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.gpu

A = np.arange(300 * 70, dtype=np.float32).reshape(300, 70)
B = A[::-1] * 3


@pytest.fixture
def cupy(gpu_name):
    module = importlib.import_module("cupy")
    with module.cuda.Device(int(gpu_name.partition(":")[2] or 0)):
        yield module


@pytest.fixture
def program(gpu_name):
    return kernsmith.compile(subtract(), device=gpu_name)


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.T, lambda x: x[1:, 1::2], lambda x: x[::-1], lambda x: x[:0]],
    ids=["whole", "transposed", "strided", "reversed", "empty"],
)
def test_views_give_numpys_result(cupy, program, view):
    result = program(view(cupy.asarray(A)), view(cupy.asarray(B)))
    assert type(result) is cupy.ndarray
    assert_array_equal(result.get(), view(A) - view(B), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_dtypes_arrive_as_they_are(cupy, gpu_name, dtype):
    x = (np.arange(77) % 5).astype(dtype)
    result = kernsmith.compile(copy(dtype), device=gpu_name)(cupy.asarray(x))
    assert_array_equal(result.get(), x, strict=True)


def test_an_input_is_updated_in_place(cupy, gpu_name):
    total = cupy.asarray(A)
    kernsmith.compile(ACCUMULATE, device=gpu_name)(total[::2], cupy.asarray(B)[::2])
    assert_array_equal(total.get(), np.where(np.arange(300)[:, None] % 2, A, A + B))


def test_work_follows_what_the_current_stream_holds(cupy, program):
    delay = cupy.RawKernel(
        'extern "C" __global__ void delay() { for (int i = 0; i < 200; ++i) __nanosleep(500000); }',
        "delay",
    )
    a, b = cupy.asarray(A), cupy.asarray(B)
    program(a, b).get()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        delay((1,), (1,), ())
        b.fill(1)
        result = program(a, b)
        stream.synchronize()
    assert_array_equal(result.get(), A - 1)


def test_a_captured_call_replays_on_new_values(cupy, program):
    a, b, out = cupy.asarray(A), cupy.asarray(B), cupy.zeros(A.shape, A.dtype)
    program(a, b, out=out).get()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        program(a, b, out=out)
        graph = stream.end_capture()
        b.fill(2)
        graph.launch(stream)
        stream.synchronize()
    assert_array_equal(out.get(), A - 2)


def test_a_bad_index_is_raised_by_synchronize(cupy, gpu_name):
    program = kernsmith.compile(LOOK_UP, device=gpu_name)
    program(cupy.asarray(A[0]), cupy.asarray([70]))
    with pytest.raises(ValueError, match="out of range"):
        program.synchronize(cupy.cuda.get_current_stream())
