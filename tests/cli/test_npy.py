"""Tensors in and out of .npy files."""

import io
import os
import resource
import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

NUMPY_DTYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64"


def copies(**tensors):
    """A program whose output `NAME_out` is its input NAME, given as (dtype, shape)."""
    return {
        "inputs": [{"name": n, "dtype": d, "shape": list(s)} for n, (d, s) in tensors.items()],
        "ops": [{"out": f"{name}_out", "op": "clone", "in": [name]} for name in tensors],
        "outputs": [f"{name}_out" for name in tensors],
    }


def encode(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


SAMPLE = np.arange(-30, 30, dtype=np.float32).reshape(3, 4, 5)
COPY = copies(x=("float32", SAMPLE.shape))


@pytest.mark.parametrize("order", "<>")
def test_every_dtype_survives(kernsmith, tmp_path, rng, order):
    arrays, arguments = {}, []
    for name in NUMPY_DTYPES.split():
        bits = np.frombuffer(rng.bytes(7 * np.dtype(name).itemsize), name)
        arrays[name] = bits.view(np.uint8) > 127 if name == "bool" else bits
        np.save(tmp_path / name, arrays[name].astype(np.dtype(name).newbyteorder(order)))
        arguments += ["--input", f"{name}={name}.npy", "--output", f"{name}_out={name}_out.npy"]
    program = kernsmith.save(copies(**{name: (name, [7]) for name in arrays}))
    kernsmith("run", program, "--device", "cpu", *arguments)
    for name, array in arrays.items():
        assert_array_equal(np.load(tmp_path / f"{name}_out.npy"), array, strict=True)


@pytest.mark.parametrize(
    "contents",
    [
        encode(SAMPLE, (1, 0)),
        encode(SAMPLE, (2, 0)),
        encode(SAMPLE, (3, 0)),
        encode(np.asfortranarray(SAMPLE)),
        encode(np.asfortranarray(SAMPLE.astype(">f4")), (2, 0)),
        with_header('{"shape":(3L, 4L,5L),"fortran_order":False,"descr":"=f4"}', SAMPLE.tobytes()),
    ],
    ids=["v1", "v2", "v3", "fortran", "fortran-big-endian", "by-hand"],
)
def test_every_form_reads_alike(kernsmith, tmp_path, contents):
    (tmp_path / "x.npy").write_bytes(contents)
    result, _ = kernsmith.run(COPY, {}, "x_out", "--input", "x=x.npy")
    assert_array_equal(result, SAMPLE, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)], ids=str)
def test_scalars_and_empty_tensors(kernsmith, shape):
    array = np.full(shape, 5, np.int32)
    result, _ = kernsmith.run(copies(x=("int32", shape)), {"x": array}, "x_out")
    assert_array_equal(result, array, strict=True)


def test_any_nonzero_byte_is_true(kernsmith):
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    result, _ = kernsmith.run(copies(x=("bool", [4])), {"x": flags}, "x_out")
    assert result.view(np.uint8).tolist() == [0, 1, 1, 1]


def all_values(dtype):
    """Every bit pattern of a type that NumPy lacks, and its value."""
    if dtype == "bfloat16":
        bits = np.arange(1 << 16, dtype=np.uint16)
        return bits, (bits.astype(np.uint32) << 16).view(np.float32)
    bits = np.arange(256, dtype=np.uint8)
    if dtype == "float8_e8m0fnu":
        return bits, np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32)
    if dtype == "float8_e5m2":
        return bits, (bits.astype(np.uint16) << 8).view(np.float16).astype(np.float32)
    exponent, fraction = (bits >> 3 & 15).astype(int), (bits & 7) / 8
    size = np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))
    size[bits & 127 == 127] = np.nan
    return bits, np.where(bits > 127, -size, size).astype(np.float32)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"])
def test_types_that_numpy_lacks_travel_as_float32(kernsmith, dtype):
    bits, values = all_values(dtype)
    numbers = ~np.isnan(values)
    for given in (bits.view(f"V{bits.itemsize}"), values):
        result, _ = kernsmith.run(copies(x=(dtype, bits.shape)), {"x": given}, "x_out")
        assert_array_equal(result, values, strict=True)
        assert_array_equal(np.signbit(result[numbers]), np.signbit(values[numbers]))


def test_float32_rounds_to_the_nearest_even_bfloat16(kernsmith):
    given = np.array([257, 259, 257.1], np.float32)
    result, _ = kernsmith.run(copies(x=("bfloat16", [3])), {"x": given}, "x_out")
    assert result.tolist() == [256, 260, 258]


def header_for(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


BAD_FILES = {
    "not a .npy file": b"1,2,3\n",
    "it is empty": b"",
    "version 4": b"\x93NUMPY\x04\x00" + bytes(40),
    "ends inside its header": encode(SAMPLE)[:40],
    "claims 4294967295 bytes": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "needs 240 bytes, and it has 239": encode(SAMPLE)[:-1],
    "goes on after": encode(SAMPLE) + b"\0",
    "holds float64, where float32 is needed": encode(SAMPLE.astype(np.float64)),
    'holds "<c8"': encode(SAMPLE.astype(np.complex64)),
    'holds "|O"': encode(np.array([None])),
    "holds records": encode(np.zeros(2, [("a", "f4")])),
    "has shape [60], where [3, 4, 5] is needed": encode(SAMPLE.ravel()),
    "axis 2 of input 'x'": encode(SAMPLE[..., :4]),
    "expected a size": header_for("(-1,)"),
    "impossibly large": header_for(f"({2**40}, {2**40})"),
    "needs 67108864 bytes, and it has 0": header_for(f"({2**24},)"),
    "expected the keys": with_header("{'descr': '<f4'}"),
    "expected a closing quote": with_header("{'descr"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(kernsmith, tmp_path, cause):
    (tmp_path / "bad.npy").write_bytes(BAD_FILES[cause])
    program = kernsmith.save(COPY)
    kernsmith.refuses("run", program, "--input", "x=bad.npy", saying=["bad.npy", cause])


@pytest.mark.parametrize("killed", [False, True])
def test_a_failed_write_leaves_every_file_as_it_was(kernsmith, tmp_path, killed):
    def fill_the_disk_early():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, 1 << 22))

    program = kernsmith.save(copies(a=("int32", [7]), b=("int32", [1 << 21])))
    for name in ("a.npy", "b.npy"):
        (tmp_path / name).write_text("old")
    outputs = ["--output", "a_out=a.npy", "--output", "b_out=b.npy"]
    kernsmith.refuses(
        *("run", program, "--device", "cpu", *outputs),
        saying=[] if killed else ["b.npy: cannot write it: File too large"],
        status=-signal.SIGXFSZ if killed else 1,
        preexec_fn=fill_the_disk_early,
    )
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.npy", program]
    assert (tmp_path / "a.npy").read_text() == (tmp_path / "b.npy").read_text() == "old"


def test_an_output_follows_its_link_and_stays_private(kernsmith, tmp_path):
    (tmp_path / "target.npy").touch(0o600)
    (tmp_path / "result.npy").symlink_to("target.npy")
    kernsmith.run(COPY, {"x": SAMPLE}, "x_out")
    assert_array_equal(np.load(tmp_path / "target.npy"), SAMPLE)
    assert (tmp_path / "target.npy").stat().st_mode & 0o777 == 0o600


def test_an_output_makes_the_file_that_its_link_names(kernsmith, tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/link.npy").symlink_to("new.npy")
    (tmp_path / "result.npy").symlink_to("results/link.npy")
    kernsmith.run(COPY, {"x": SAMPLE}, "x_out")
    assert_array_equal(np.load(tmp_path / "results/new.npy"), SAMPLE)


def test_an_input_may_be_a_pipe(kernsmith, tmp_path):
    arguments = ["--device", "cpu", "--input", "x=/dev/stdin", "--output", "x_out=out.npy"]
    kernsmith("run", kernsmith.save(COPY), *arguments, input=encode(SAMPLE), text=False)
    assert_array_equal(np.load(tmp_path / "out.npy"), SAMPLE)
