"""Inputs that are given once, when a program is compiled."""

import gc
import pickle
import weakref

import kernsmith
import numpy as np
import pytest
from descriptors import descriptor, op, tensor

# The constant comes first, so that a call's positions are not the descriptor's.
EMBED = descriptor(
    [tensor("table", [4096, 256], constant=True), tensor("index", ["n"], "int64")],
    [op("index_select", "y", "table", "index", dim=0)],
    ["y"],
    dims=["n"],
)
INDEX = np.array([4095, 0, 7])


@pytest.fixture
def table(rng):
    return rng.random((4096, 256), dtype=np.float32)


def mapped(path, array, offset=0):
    path.write_bytes(bytes(offset) + array.tobytes())
    return np.memmap(path, array.dtype, "r", offset, array.shape)


def test_a_constant_is_no_argument_and_cannot_change_afterwards(device, table):
    expected = table[INDEX]
    view = table.view()
    view.flags.writeable = False  # That promises nothing, since `table` can be written.
    programs = [
        kernsmith.compile(EMBED, constants={"table": t}, device=device) for t in (table, view)
    ]
    table[:] = 0
    for program in programs:
        assert (program.inputs, program.constants) == (("index",), ("table",))
        np.testing.assert_array_equal(program(INDEX), expected)
    with pytest.raises(TypeError, match="'table' is no input"):
        programs[0](index=INDEX, table=table)


def test_only_the_cpu_holds_on_to_a_read_only_array(device, table, tmp_path):
    array = mapped(tmp_path / "table", table)
    alive = weakref.ref(array)
    program = kernsmith.compile(EMBED, constants={"table": array}, device=device)
    del array
    gc.collect()
    assert (alive() is not None) == (device == "cpu")
    np.testing.assert_array_equal(program(INDEX), table[INDEX])
    del program
    assert alive() is None


def test_any_address_and_strides_serve(device, table, tmp_path):
    backwards = np.ascontiguousarray(table[::-1])[::-1]
    for array in (mapped(tmp_path / "odd", table, 1), np.asfortranarray(table), backwards):
        program = kernsmith.compile(EMBED, constants={"table": array}, device=device)
        np.testing.assert_array_equal(program(INDEX), table[INDEX])


def test_narrow_floats_may_come_as_their_bits():
    widen = descriptor(
        [tensor("w", [2], "bfloat16", constant=True)],
        [op("to", "y", "w", dtype="float32")],
        ["y"],
        [],
    )
    bits = np.array([0x3F80, 0xC040], np.uint16)
    assert kernsmith.compile(widen, constants={"w": bits}, device="cpu")().tolist() == [1, -3]


def test_a_pickle_carries_the_constants(device, table):
    program = kernsmith.compile(EMBED, constants={"table": table}, device=device)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(program))(INDEX), table[INDEX])


def test_errors_name_the_constant(table):
    for constants, message in [
        (None, "constant 'table' is missing"),
        ({"tabel": table}, 'unknown constant "tabel"; did you mean "table"'),
        ({"table": table, "index": INDEX}, "input 'index' is an argument of each call"),
        ({"table": table.astype("f8")}, "constant 'table' is float64, but must be float32"),
        ({"table": table[1:]}, r"'table' has the shape \[4095, 256\], but must have \[4096, 256\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            kernsmith.compile(EMBED, constants=constants, device="cpu")
    with pytest.raises(TypeError, match="constant 'table' must be an array, not list"):
        kernsmith.compile(EMBED, constants={"table": [1]})
