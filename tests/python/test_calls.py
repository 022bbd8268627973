"""How a program takes its descriptor and its arguments."""

import collections
import dataclasses
import json
import pickle

import kernsmith
import numpy as np
import pytest
from descriptors import CORNER, LOOK_UP, SUM_AND_DIFFERENCE, descriptor, op, subtract, tensor
from numpy.testing import assert_array_equal

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = A * A + 1
X = np.arange(42, dtype=np.float32).reshape(6, 7)

Swapped = collections.namedtuple("Swapped", "b a")
Pair = collections.namedtuple("Pair", "left right")
HalfNamed = collections.namedtuple("HalfNamed", "b c")


@dataclasses.dataclass
class Record:
    b: object
    a: object


def on_cpu(source):
    return kernsmith.compile(source, device="cpu")


def test_the_example_dequantises_as_numpy_does(source_dir, device, rng):
    program = kernsmith.compile(source_dir / "examples/dequant4.json", device=device)
    packed = rng.integers(0, 256, (37, 16, 4), np.uint8)
    scale = rng.random((37, 1)).astype(np.float16)
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(37, 128)
    expected = (codes.astype(np.float16) - 8) * scale
    assert_array_equal(program(packed, scale), expected, strict=True)
    assert (program.inputs, program.outputs) == (("packed", "scale"), ("weights",))
    assert repr(program).startswith("<kernsmith.Program dequant4(packed, scale) -> (weights) on ")


def test_a_descriptor_is_a_dict_text_or_a_path(tmp_path):
    text = json.dumps(subtract())
    path = tmp_path / "{odd}.json"
    path.write_text(text, encoding="utf-16")
    with_numpy = subtract() | {"version": np.int64(1)}
    for source in (with_numpy, "// A comment.\n" + text, text.encode(), path, str(path)):
        assert_array_equal(on_cpu(source)(A, B), A - B)


def test_a_bad_descriptor_is_named_with_its_place(tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(subtract()).replace('"sub"', '"sbu"'))
    with pytest.raises(ValueError, match=r'bad\.json: ops\[0\]\.op: unknown op "sbu"'):
        on_cpu(path)
    with pytest.raises(FileNotFoundError, match=r"nowhere\.json"):
        on_cpu("nowhere.json")
    with pytest.raises(TypeError, match="a dict, JSON text or a path, not int"):
        on_cpu(3)
    with pytest.raises(ValueError, match="unknown device 'tpu'"):
        kernsmith.compile(subtract(), device="tpu")


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ((), {"b": B, "a": A}),
        ((B,), {"a": A}),
        (({"b": B, "a": A},), {}),
        (((A, B),), {}),
        (([A, (B,)],), {}),
        ((Swapped(B, A),), {}),
        ((Pair(A, B),), {}),
        ((Record(B, A),), {}),
        ((), {"batch": {"b": B, "inner": Swapped(b={}, a=A)}}),
    ],
)
def test_inputs_are_found_by_position_and_by_name(args, named):
    assert_array_equal(on_cpu(subtract())(*args, **named), A - B)


def test_nested_and_reserved_names():
    assert_array_equal(on_cpu(subtract("p.left", "p.right"))(p=Pair(A, B)), A - B)
    assert_array_equal(on_cpu(subtract("p.1", "p.0"))(p=(B, A)), A - B)
    assert_array_equal(on_cpu(subtract("out", "self"))({"out": A}, self=B), A - B)


@pytest.mark.parametrize(
    ("args", "named", "error", "message"),
    [
        ((A,), {}, TypeError, "input 'b' is missing"),
        ((A, B, A), {}, TypeError, r"has 2 input\(s\) \(a, b\), but was given 3"),
        ((A,), {"c": B}, TypeError, r"'c' is no input: .* \(a, b\)"),
        ((HalfNamed(A, B),), {}, TypeError, "'c' is no input"),
        (({"a": A},), {"a": A}, TypeError, "input 'a' is given twice"),
        ((A, 2.0), {}, TypeError, "input 'b' must be an array, not float"),
        ((A, None), {}, TypeError, "input 'b' must be an array, not None"),
        ((A, B.astype(float)), {}, ValueError, "input 'b' is float64, but must be float32"),
        ((A, B.astype(complex)), {}, ValueError, "input 'b' .* lacks its dtype, complex128"),
        ((A, B.astype(object)), {}, ValueError, "input 'b' .* lacks its dtype, object"),
        ((A, B[0]), {}, ValueError, "input 'b' has 1 axes, but must have 2"),
        ((A, B.T), {}, ValueError, "axis 0 of input 'b' is 3, .* is 2 by axis 0 of input 'a'"),
        ((A, B), {"dims": {"k": 1}}, ValueError, "there is no dim 'k'"),
        ((A, B), {"dims": {"n": 1.5}}, TypeError, "dim 'n' must be an integer"),
        ((A, B), {"stream": "fast"}, TypeError, "stream must be a CUDA stream"),
        ((A, B), {"out": np.empty((2, 4), "f")}, ValueError, "axis 1 of output 'y' is 4"),
    ],
)
def test_a_bad_call_says_why(args, named, error, message):
    with pytest.raises(error, match=message):
        on_cpu(subtract())(*args, **named)


def test_several_outputs_come_as_a_tuple_or_as_out_has_them():
    program = on_cpu(SUM_AND_DIFFERENCE)
    results = program(A, B)
    assert type(results) is tuple
    assert_array_equal(results, [A + B, A - B])

    pair = Pair(np.empty_like(A), np.empty_like(A))
    assert program(A, B, out=pair) is pair
    assert_array_equal(pair, [A + B, A - B])
    program(A, B, out={"difference": pair.left, "sum": pair.right})
    assert_array_equal(pair, [A - B, A + B])
    with pytest.raises(TypeError, match="output 'difference' is missing"):
        program(A, B, out=pair.left)


def test_a_shape_tensor_is_an_array_or_integers(device):
    program = kernsmith.compile(CORNER, device=device)
    backwards = np.array([5, 0, 2], np.int32)[::-2]
    for size in ((2, 5), [np.int64(2), 5], np.array([2, 5], np.int32), backwards):
        assert_array_equal(program(X, size), X[:2, :5])
        assert_array_equal(program(size=size, x=X), X[:2, :5])
    assert_array_equal(program(X, (3, 0)), X[:3, :0])
    for size, message in [
        ((1, 2, 3), "has 3 values, but must have 2"),
        (np.zeros(1, np.int32), "axis 0 of input 'size' is 1"),
        ((-1, 2), "element 0 of input 'size' is -1"),
        ((2, 2**32 + 1), "element 1 of input 'size' does not fit int32"),
    ]:
        with pytest.raises(ValueError, match=message):
            program(X, size)


def test_dims_settle_what_no_array_does(device):
    source = descriptor([], [op("arange", "y", end="n")], ["y"], dims=["n"])
    program = kernsmith.compile(source, device=device)
    assert_array_equal(program(dims={"n": np.int8(5)}), np.arange(5), strict=True)
    assert_array_equal(program(out=np.empty(7, np.int64)), np.arange(7))
    with pytest.raises(ValueError, match="do not settle dim 'n'"):
        program()


def test_scalars_are_arrays_with_no_axes():
    source = descriptor([tensor("x", [])], [op("neg", "y", "x")], ["y"], dims=[])
    for x in (np.float32(2), np.array(2, np.float32)):
        assert_array_equal(on_cpu(source)(x), np.array(-2, np.float32), strict=True)


def test_a_fault_raises_and_the_next_call_works(device):
    program = kernsmith.compile(LOOK_UP, device=device)
    with pytest.raises(ValueError, match="out of range"):
        program(A[1], np.array([0, 3]))
    assert_array_equal(program(A[1], np.array([2, 0])), [5, 3])


def test_a_program_can_be_pickled(device):
    program = kernsmith.compile(subtract(), device=device)
    twin = pickle.loads(pickle.dumps(program))
    assert twin.device == program.device
    assert_array_equal(twin(A, B), A - B)
