"""Each library gets its own kind of array back, in every dtype that it has."""

import sys

import kernsmith
import ml_dtypes
import numpy as np
import pytest
import torch
from descriptors import ACCUMULATE, CORNER, SIZE, copy, op, subtract, tensor
from numpy.testing import assert_array_equal

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]
DTYPES = ["bool", *INTEGERS, *NARROW, "float16", "float32", "float64"]

# Takes every dtype to float64, and float64 to every dtype.
CASTS = {
    "version": 1,
    "dims": {"n": SIZE},
    "inputs": [tensor("wide", ["n"], "float64"), *(tensor(f"x_{t}", ["n"], t) for t in DTYPES)],
    "ops": [
        *(op("cast", f"to_{t}", "wide", dtype=t) for t in DTYPES),
        *(op("cast", f"from_{t}", f"x_{t}", dtype="float64") for t in DTYPES),
    ],
    "outputs": [f"{way}_{t}" for way in ("to", "from") for t in DTYPES],
}
VALUES = [0.0, 1.0, 2.5, 7.0, 96.0]


def test_every_numpy_dtype(device):
    wide = np.array(VALUES)
    arrays = [wide.astype(getattr(ml_dtypes, t) if t in NARROW else t) for t in DTYPES]
    arrays[DTYPES.index("float8_e8m0fnu")][0] = (
        2.0**-127
    )  # As PyTorch casts 0; ml_dtypes gives NaN.
    results = kernsmith.compile(CASTS, device=device)(wide, arrays)
    for result, expected in zip(results, arrays + [a.astype(float) for a in arrays], strict=True):
        assert (type(result), result.dtype) == (np.ndarray, expected.dtype)
        assert result.tobytes() == expected.tobytes()


def test_every_torch_dtype(device):
    wide = torch.tensor(VALUES, dtype=torch.float64)
    tensors = [wide.to(getattr(torch, t)) for t in DTYPES]
    results = kernsmith.compile(CASTS, device=device)(wide, tensors)
    for result, expected in zip(results, tensors + [t.double() for t in tensors], strict=True):
        assert (type(result), result.dtype) == (torch.Tensor, expected.dtype)
        assert torch.equal(result.view(torch.uint8), expected.view(torch.uint8))


def test_pairs_of_floats_are_bytes_where_a_library_lacks_them():
    program = kernsmith.compile(copy("float4_e2m1fn_x2", 1), device="cpu")
    codes = torch.arange(7, dtype=torch.uint8)
    result = program(codes.view(torch.float4_e2m1fn_x2))
    assert result.dtype == torch.float4_e2m1fn_x2 and torch.equal(result.view(torch.uint8), codes)
    assert_array_equal(program(codes.numpy()), codes.numpy(), strict=True)


def test_narrow_floats_with_strides_and_without_ml_dtypes(monkeypatch):
    source = copy("bfloat16", 2, output_layout={"strides": [1, "m"]})
    program = kernsmith.compile(source, device="cpu")
    x = np.arange(12).reshape(3, 4).astype(ml_dtypes.bfloat16)[:, ::-2]
    y = program(x)
    assert (y.dtype, y.flags.f_contiguous, y.tolist()) == (x.dtype, True, x.tolist())
    assert program(torch.ones(3, 2, dtype=torch.bfloat16)).stride() == (1, 3)

    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ValueError, match="pip install ml_dtypes"):
        program(x)


def test_torch_keeps_its_meaning():
    program = kernsmith.compile(subtract(), device="cpu")
    weight = torch.nn.Parameter(torch.rand(2, 3))
    x = torch.rand(2, 3)
    with pytest.raises(ValueError, match=r"input 'b' .* requires a gradient"):
        program(x, weight)
    with torch.no_grad():
        assert torch.equal(program(x, weight), x - weight)
    with torch.inference_mode():
        assert torch.equal(program(x + 1, x), x + 1 - x)

    negated = torch.complex(x, x).conj().imag
    assert torch.equal(program(x, negated), 2 * x)

    loss = (weight * x).sum()
    kernsmith.compile(ACCUMULATE, device="cpu")(x, torch.ones(2, 3))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_first_array_that_is_no_shape_tensor_decides():
    program = kernsmith.compile(subtract(), device="cpu")
    x = torch.rand(2, 3)
    assert type(program(x, x.numpy())) is torch.Tensor
    assert type(program(x.numpy(), x)) is np.ndarray
    swapped = CORNER | {"inputs": CORNER["inputs"][::-1]}
    corner = kernsmith.compile(swapped, device="cpu")
    assert type(corner(np.array([1, 1], np.int32), torch.rand(6, 7))) is torch.Tensor


class Old:
    """From before DLPack 1, and with no way to take an array."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Standard(Old):
    def __array_namespace__(self):
        return Standard

    @staticmethod
    def from_dlpack(array):
        return Standard(np.from_dlpack(array))

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_any_dlpack_array(device, rng):
    program = kernsmith.compile(subtract(), device=device)
    a, b = rng.random((2, 3, 4), np.float32)
    result = program(Standard(a), Old(b))
    assert type(result) is Standard
    assert_array_equal(result.array, a - b)
    assert_array_equal(np.from_dlpack(program(Old(a), b)), a - b)

    a.flags.writeable = False
    with pytest.raises(ValueError, match="output 'y' is written, but is read-only"):
        program(b, b, out=Standard(a))


def test_arrays_are_let_go_of():
    program = kernsmith.compile(subtract(), device="cpu")
    x = np.ones((3, 3), np.float32)
    before = sys.getrefcount(x)
    for wrap in (np.asarray, np.transpose, Old, Standard):
        program(wrap(x), x, out=wrap(x))
        with pytest.raises(ValueError, match="axes"):
            program(wrap(x), x[0])
    assert sys.getrefcount(x) == before
