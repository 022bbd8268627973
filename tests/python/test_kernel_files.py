"""Users' kernels from Python, and descriptors that call descriptors."""

import pickle
import subprocess
import sys
import warnings

import kernsmith
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from own_kernels import AFFINE, MARKED, RIGHT, numbers, write_kernel


def at_offset(count, offset):
    """Zeros, this many bytes past a multiple of 256."""
    memory = np.zeros(4 * count + 512, np.uint8)
    start = -memory.ctypes.data % 256 + offset
    return memory[start : start + 4 * count].view(np.int32)


def test_each_call_is_checked_against_guards_and_alignments(tmp_path):
    kernel = write_kernel(tmp_path, "cpu", MARKED, guards=["n != 5"], alignments={"x": 32})
    program = kernsmith.compile(AFFINE, kernels=[kernel], device="cpu")
    compiles = program.stats()["compiles"]
    # y has no alignment of its own, and so is taken to need 16.
    calls = [(8, 32, 16, 2), (8, 16, 16, 1), (8, 32, 16, 2), (8, 32, 4, 1), (5, 32, 16, 1)]
    for count, x_offset, y_offset, added in calls * 2:
        y = program(at_offset(count, x_offset), out=at_offset(count, y_offset))
        assert_array_equal(y, [added] * count)
    assert program.fallbacks == 6
    assert program.stats()["launches"] == 10
    assert program.stats()["compiles"] - compiles <= 1  # The generated kernel's general variant.


def test_a_program_keeps_its_source_through_pickling_and_tuning(tmp_path, device):
    body = f"for (int k = 0; k < DELAY; ++k) static_cast<volatile int*>(y)[i] = k; {RIGHT}"
    kernel = write_kernel(tmp_path, device, body, parameters={"DELAY": [200, 0]})
    first = kernsmith.compile(AFFINE, kernels=kernel, device=device, db=tmp_path / "new.db")
    kernel.unlink()
    program = pickle.loads(pickle.dumps(first))
    (tuned,) = kernsmith.tune(program, budget="10m")
    assert (tuned.config, tuned.generated_seconds > 0) == ("DELAY=0", True)
    assert_array_equal(program(numbers(77)), 3 * numbers(77) + 1)
    assert program.stats()["tuned"] == 1


def test_a_running_program_gives_up_a_refused_default(tmp_path, device):
    kernel = write_kernel(tmp_path, device, MARKED)
    program = kernsmith.compile(AFFINE, kernels=kernel, device=device, db=tmp_path / "new.db")
    assert program(numbers(1))[0] == 2
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Either thread may be the one to warn.
        assert kernsmith.tune(program)[0].error
        assert (program(numbers(1))[0], program.fallbacks) == (1, 1)


def test_calls_after_a_fault_say_that_it_is_an_earlier_kernels(tmp_path):
    kernel = write_kernel(tmp_path, "sim", "y[i + (1LL << 44)] = 0;")
    script = f"""
import contextlib, kernsmith, numpy
for kernels in ([{str(kernel)!r}], []):
    with contextlib.suppress(RuntimeError if kernels else ()):
        kernsmith.compile({AFFINE}, kernels=kernels, device="sim")(numpy.ones(8, "int32"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "the fault of an earlier kernel" in done.stderr


def test_a_kernel_may_update_a_declared_input_and_read_a_constant(tmp_path):
    descriptor = {
        "version": 1,
        "dims": AFFINE["dims"],
        "inputs": [
            {"name": "x", "dtype": "int32", "shape": [4], "constant": True},
            {"name": "y", "dtype": "int32", "shape": ["n"], "updated": True},
        ],
        "outputs": [],
    }
    kernel = write_kernel(tmp_path, "cpu", "y[i] += x[i % 4];", alignments={"y": 8})
    constants = {"x": np.array([1, 10, 100, 1000], np.int32)}
    program = kernsmith.compile(descriptor, constants=constants, kernels=[kernel], device="cpu")
    y = at_offset(5, 8)
    program(y)
    with pytest.raises(ValueError, match="needs 'y' aligned to 8 bytes"):
        program(y[1:])
    program(y)
    assert_array_equal(y, [2, 20, 200, 2000, 2])


def test_a_fallback_of_several_kernels_has_its_workspace(tmp_path, device):
    descriptor = AFFINE | {
        "ops": [
            {"out": "sums", "op": "cumsum", "in": ["x"], "dim": 0, "dtype": "int32"},
            {"out": "y", "op": "flip", "in": ["sums"], "dims": [0]},
        ]
    }
    kernel = write_kernel(tmp_path, device, "y[i] = -1;", guards=["n < 10"])
    program = kernsmith.compile(descriptor, kernels=[kernel], device=device)
    for count in (3, 1000, 4, 2000):
        x = numbers(count)
        assert_array_equal(program(x), -1 if count < 10 else np.cumsum(x)[::-1])


def test_kernels_are_paths():
    with pytest.raises(TypeError, match="the path of a kernel file, not dict"):
        kernsmith.compile(AFFINE, kernels=[{"source": "a.cu"}])
    with pytest.raises(ValueError, match=r"lost\.json: there is no such"):
        kernsmith.compile(AFFINE, kernels=["lost.json"])


SOFTMAX = {
    "version": 1,
    "dims": {"m": {"min": 1, "max": 12}},
    "inputs": [{"name": "x", "dtype": "float32", "shape": ["m", 8]}],
    "ops": [{"out": "y", "op": "softmax", "in": ["x"], "dim": 1}],
    "outputs": ["y"],
}


def test_a_descriptor_calls_another(device, rng):
    call = {"op": "call", "descriptor": SOFTMAX, "dims": {"m": "2 * n"}}
    descriptor = {
        "version": 1,
        "dims": {"n": {"min": 1, "opt": 4, "max": 100}},
        "inputs": [{"name": "x", "dtype": "float32", "shape": ["n", 16]}],
        "ops": [
            {"out": "rows", "op": "reshape", "in": ["x"], "shape": [-1, 8]},
            {"out": "first", "in": ["rows"], **call},
            {"out": "sums", "op": "cumsum", "in": ["first"], "dim": 0},
            {"out": "scaled", "op": "mul", "in": ["sums", "rows"]},
            {"out": "y", "in": ["scaled"], **call},
            {"out": "z", "op": "add", "in": ["y", "sums"]},
            {"op": "mul_", "in": ["x", 2]},
        ],
        "outputs": ["y", "z"],
    }
    program = kernsmith.compile(descriptor, device=device)

    def softmax(values):
        return np.exp(values) / np.exp(values).sum(1, keepdims=True)

    x = rng.random((3, 16), np.float32)
    rows = x.reshape(6, 8).copy()
    sums = softmax(rows).cumsum(0)
    y, z = program(x)
    assert_allclose(y, softmax(sums * rows), rtol=1e-5)
    assert_allclose(z, softmax(sums * rows) + sums, rtol=1e-5)
    assert_array_equal(x.reshape(6, 8), 2 * rows)
    with pytest.raises(ValueError, match='dim "m" has bounds'):
        program(np.ones((7, 16), np.float32))
