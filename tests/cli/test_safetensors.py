"""Inputs from checkpoints. The sound ones are written by the safetensors package."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from test_limits import confined
from test_npy import NUMPY_DTYPES, copies

SAMPLE = np.arange(6, dtype=np.float32).reshape(2, 3)
COPY = copies(x=("float32", SAMPLE.shape))


def test_every_dtype_and_odd_shape(kernsmith, tmp_path, rng, device):
    tensors = {"scalar": np.array(7, np.int32), "empty": np.zeros((2, 0), np.float32)}
    for name in [*NUMPY_DTYPES.split(), "bfloat16", "float8_e4m3fn", "float8_e5m2"]:
        dtype = np.dtype(getattr(ml_dtypes, name, name))
        bits = np.frombuffer(rng.bytes(15 * dtype.itemsize), dtype).reshape(3, 5)
        tensors[name] = bits.view(np.uint8) > 127 if name == "bool" else bits
    others = {"of a type that we lack": np.ones(3, np.complex64)}
    safetensors.numpy.save_file(tensors | others, tmp_path / "m.safetensors", {"format": "pt"})

    arguments = ["--device", device]
    for name in tensors:
        arguments += ["--input", f"{name}=m.safetensors", "--output", f"{name}_out={name}.npy"]
    program = copies(**{name: (t.dtype.name, t.shape) for name, t in tensors.items()})
    kernsmith("run", kernsmith.save(program), *arguments)
    for name, tensor in tensors.items():
        expected = tensor.astype(np.float32) if hasattr(ml_dtypes, name) else tensor
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), expected, strict=True)


def test_microscaling_types(kernsmith, tmp_path):
    header = {
        "pairs": {"dtype": "F4", "shape": [2, 6], "data_offsets": [0, 6]},
        "powers": {"dtype": "F8_E8M0", "shape": [2], "data_offsets": [6, 8]},
        "odd": {"dtype": "F4", "shape": [2, 1], "data_offsets": [8, 9]},
    }
    (tmp_path / "m.safetensors").write_bytes(encode(header, bytes([*range(6), 126, 130, 0])))
    for name, dtype, expected in (
        ("pairs", "float4_e2m1fn_x2", np.arange(6, dtype=np.uint8).reshape(2, 3)),
        ("powers", "float8_e8m0fnu", np.array([0.5, 8], np.float32)),
    ):
        program = copies(x=(dtype, expected.shape))
        result, _ = kernsmith.run(program, {}, "x_out", "--input", f"x=m.safetensors:{name}")
        assert_array_equal(result, expected, strict=True)


def test_a_tensor_is_chosen_by_name_and_sets_dims(kernsmith, tmp_path):
    packed = np.arange(40, dtype=np.uint8).reshape(5, 8)
    tensors = {"x": packed[:1] + 1, "層.0:weight=q": packed}
    safetensors.numpy.save_file(tensors, tmp_path / "a:b.safetensors")
    program = copies(x=("uint8x4", ["n", 2])) | {"dims": {"n": {"min": 1, "max": 9}}}
    result, report = kernsmith.run(
        program, {}, "x_out", "--input", "x=a:b.safetensors:層.0:weight=q"
    )
    assert_array_equal(result, packed.reshape(5, 2, 4), strict=True)
    assert report["dims"] == {"n": 5}


def test_a_checkpoint_is_never_an_output(kernsmith, tmp_path):
    safetensors.numpy.save_file({"x": SAMPLE}, tmp_path / "m.safetensors")
    before = (tmp_path / "m.safetensors").read_bytes()
    for output in ("x_out=m.safetensors", "x_out=m.safetensors:x"):
        kernsmith.refuses("run", kernsmith.save(COPY), "--output", output, saying=["only .npy"])
    assert (tmp_path / "m.safetensors").read_bytes() == before


def encode(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(begin=0, end=24, shape=(2, 3), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_only_the_wanted_bytes_are_read(kernsmith, tmp_path):
    hole = 1 << 38  # It takes no room on the disk, and minutes to read.
    header = {"large": entry(0, hole, [hole // 8, 2]), "x": entry(hole, hole + 24)}
    path = tmp_path / "m.safetensors"
    try:
        with path.open("wb") as file:
            file.write(encode(header))
            file.seek(hole, 1)
            file.write(SAMPLE.tobytes())
        run = ["run", kernsmith.save(COPY), "--device", "cpu", "--output", "x_out=y.npy", "--input"]
        kernsmith(*run, "x=m.safetensors", preexec_fn=confined)
        assert_array_equal(np.load(tmp_path / "y.npy"), SAMPLE)
        saying = [f"needs {hole} bytes, and there is memory for"]
        kernsmith.refuses(*run, "x=m.safetensors:large", saying=saying, preexec_fn=confined)
    finally:
        path.unlink()


SOUND = safetensors.numpy.save({"x": SAMPLE})
DATA = SAMPLE.tobytes()
DAMAGED = {
    "it has only 3 bytes": SOUND[:3],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "it has 20 bytes, and claims a header of": SOUND[:20],
    "claims a header of 18446744073709551615": b"\xff" * 20,
    "header.x: truncated: it ends at byte 24 of the data, which has 23": SOUND[:-1],
    "goes on for 1 bytes": SOUND + b"\0",
    "header: expected an object, found a list": encode([]),
    "header: parse error at line 1": encode(b"{/* no comments */}"),
    "header: a zero byte at offset 2": encode(b"{}\0"),
    'header.x: the key "dtype" appears twice': encode(b'{"x": {"dtype": "U8", "dtype": "U8"}}'),
    'header.x: "data_offsets" is missing': encode({"x": {"dtype": "F32", "shape": []}}),
    "header.x.shape[1]: expected 0 or more, found -3": encode({"x": entry(shape=[2, -3])}, DATA),
    "header.x.shape[0]: expected an integer": encode({"x": entry(shape=[2.0, 3])}, DATA),
    "header.x: its shape is impossibly large": encode({"x": entry(0, 0, [2**32, 2**32])}),
    "data_offsets: expected [begin, end], in order": encode({"x": entry(24, 0)}, DATA),
    "span 20 bytes, and its dtype and shape need 24": encode({"x": entry(0, 20)}, DATA[:20]),
    'header["a.b"]: its bytes overlap those of "x"': encode(
        {"x": entry(), "a.b": entry(20, 44)}, bytes(44)
    ),
    "header.x: the 4 bytes before it belong to no tensor": encode({"x": entry(4, 28)}, bytes(28)),
    "header.__metadata__.step: expected a string": encode({"__metadata__": {"step": 1}}),
}
UNSUITED = {
    'unknown tensor "x"; did you mean "X"?': {"X": SAMPLE},
    'tensor "x" holds float16, where float32 is needed': {"x": SAMPLE.astype(np.float16)},
    'tensor "x" holds "C64", where float32': {"x": SAMPLE.astype(np.complex64)},
    "has shape [6], where [2, 3] is needed": {"x": SAMPLE.ravel()},
}


@pytest.mark.parametrize("cause", DAMAGED | UNSUITED)
def test_a_bad_file_is_named_with_its_fault(kernsmith, tmp_path, cause):
    if cause in DAMAGED:
        contents = DAMAGED[cause]
        with pytest.raises(safetensors.SafetensorError):
            safetensors.numpy.load(contents)
    else:
        contents = safetensors.numpy.save(UNSUITED[cause])
    (tmp_path / "bad.safetensors").write_bytes(contents)
    run = ["run", kernsmith.save(COPY), "--input", "x=bad.safetensors"]
    kernsmith.refuses(*run, saying=["bad.safetensors (input 'x')", cause])
