"""Inputs from GGUF files. The sound ones are written by the gguf package."""

import struct

import gguf
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_limits import confined
from test_npy import copies

Type = gguf.GGMLQuantizationType
# Q8_1 is never stored, and ggml and its Python package disagree on its size.
QUANTISED = [t for t in Type if gguf.GGML_QUANT_SIZES[t][0] > 1 and t != Type.Q8_1]


def write_gguf(path, tensors, alignment=None, **options):
    """A tensor is an array, or bytes and their type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_token_list(["a", "層", ""])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_bool("flag", True)
    writer.add_float64("real", 0.5)
    for name, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def blocks(rng, kind, *shape):
    size = gguf.GGML_QUANT_SIZES[kind][1]
    return rng.integers(0, 256, (*shape[:-1], shape[-1] * size), np.uint8), kind


def read_all(kernsmith, program, sources):
    arguments = ["--device", "cpu"]
    for name, source in sources.items():
        arguments += ["--input", f"{name}={source}", "--output", f"{name}_out={name}.npy"]
    kernsmith("run", kernsmith.save(program), *arguments)
    return {name: np.load(kernsmith.folder / f"{name}.npy") for name in sources}


@pytest.mark.parametrize("alignment", [None, 256])
def test_plain_tensors(kernsmith, tmp_path, rng, alignment):
    names = ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]
    tensors = {name: (100 * rng.random((2, 3, 5))).astype(name) for name in names}
    halves = rng.random((2, 3, 5)).astype(ml_dtypes.bfloat16)
    stored = tensors | {"bfloat16": (halves.view(np.uint8), Type.BF16)}
    write_gguf(tmp_path / "m.gguf", stored, alignment)
    program = copies(**{name: (name, (2, 3, 5)) for name in stored})
    results = read_all(kernsmith, program, dict.fromkeys(stored, "m.gguf"))
    for name, tensor in (tensors | {"bfloat16": halves.astype(np.float32)}).items():
        assert_array_equal(results[name], tensor, strict=True)


def test_every_quantised_type_is_read_as_its_blocks(kernsmith, tmp_path, rng):
    tensors = {kind.name: blocks(rng, kind, 3, 2) for kind in QUANTISED}
    write_gguf(tmp_path / "m.gguf", tensors)
    expected = {name: array.reshape(3, 2, -1) for name, (array, _) in tensors.items()}
    program = copies(**{name: ("uint8", array.shape) for name, array in expected.items()})
    for entry in program["inputs"]:
        entry["gguf_type"] = entry["name"]
    results = read_all(kernsmith, program, dict.fromkeys(tensors, "m.gguf"))
    for name, array in expected.items():
        assert_array_equal(results[name], array, strict=True)


def test_blocks_take_the_shape_of_the_input(kernsmith, tmp_path, rng):
    matrix, experts = blocks(rng, Type.Q4_0, 3, 4), blocks(rng, Type.Q4_0, 2, 3, 4)
    write_gguf(tmp_path / "no suffix", {"blk.0:q": matrix, "experts": experts})
    shapes = {
        "rows": ("uint8", (3, 72)),
        "run": ("uint8", (12, 18)),
        "flat": ("uint8", (216,)),
        "pairs": ("uint8x2", (3, 4, 9)),
        "words": ("uint8x4", (3, 18)),
        "experts": ("uint8", (2, 3, 72)),
    }
    sources = dict.fromkeys(shapes, "no suffix:blk.0:q") | {"experts": "no suffix"}
    for name, result in read_all(kernsmith, copies(**shapes), sources).items():
        assert_array_equal(result.ravel(), (experts if name == "experts" else matrix)[0].ravel())


UNSUITED = {
    'the tensor is IQ4_NL, and the descriptor dequantises "Q4_0"': {"gguf_type": "Q4_0"},
    "IQ4_NL, whose blocks have 18 bytes, and the input's have 34": {"shape": [3, 2, 34]},
    "is IQ4_NL, which is read as uint8, where float16 is needed": {"dtype": "float16"},
    "axis 1 of input 'x' (m.gguf) is 36, but must be 68": {"shape": [3, 68]},
    "axis 0 of input 'x' (m.gguf) is 3, but must be 4": {"shape": [4, 2, 18]},
}


@pytest.mark.parametrize("cause", UNSUITED)
def test_a_tensor_of_another_type_or_size_is_refused(kernsmith, tmp_path, rng, cause):
    write_gguf(tmp_path / "m.gguf", {"x": blocks(rng, Type.IQ4_NL, 3, 2)})
    program = copies(x=("uint8", (3, 2, 18)))
    program["inputs"][0] |= UNSUITED[cause]
    kernsmith.refuses("run", kernsmith.save(program), "--input", "x=m.gguf", saying=[cause])


def test_a_checkpoint_is_no_descriptor(kernsmith, tmp_path):
    write_gguf(tmp_path / "m.gguf", {"x": np.ones(8, "f")})
    kernsmith.refuses("run", "m.gguf", saying=["holds tensors", "--input"])


def string(text):
    return struct.pack("<Q", len(text)) + text


def record(name=b"x", sizes=(3, 2), kind=Type.F32, offset=0):
    return string(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


def encode(*records, pairs=(), counts=None, version=3, data=bytes(64)):
    counts = counts or (len(records), len(pairs))
    header = b"GGUF" + struct.pack("<IQQ", version, *counts) + b"".join([*pairs, *records])
    return header + bytes(-len(header) % 32) + data


def with_value(layout, *numbers, key=b"k"):
    return encode(record(), pairs=[string(key) + struct.pack("<" + layout, *numbers)])


DAMAGED = {
    "not a GGUF file": b"<!DOCTYPE html>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "GGUF version 1,": encode(version=1),
    "big-endian": encode(version=3 << 24),
    "header: truncated: the file ends here, after 12 bytes": encode()[:12],
    f"it claims {2**63} tensors": encode(counts=(2**63, 0)),
    f"it claims {2**40} entries of metadata": encode(counts=(0, 2**40)),
    f'"k": truncated or damaged: it claims {2**64 - 1} bytes': with_value("IQ", 8, 2**64 - 1),
    f"it claims {2**61} items": with_value("IIQ", 9, 10, 2**61),
    '"k": unknown type of value 13': with_value("I", 13),
    "nested more than 8 deep": with_value("I" + "IQ" * 20, 9, *[9, 1] * 20),
    "a power of two": with_value("II", 4, 0, key=b"general.alignment"),
    'tensor "x": it has 5 axes': encode(record(sizes=[1] * 5)),
    'tensor "x": its shape is impossibly large': encode(record(sizes=[2**32, 2**32])),
    'tensor "y": its shape is impossibly large': encode(record(b"y", [2**63])),
    "rows of 3 are not whole blocks of Q4_0": encode(record(kind=Type.Q4_0)),
    "its offset 4 is not a multiple of 32": encode(record(offset=4)),
    f"24 bytes from byte {2**64 - 32} of the data": encode(record(offset=2**64 - 32)),
    'tensor "y": truncated': encode(record(), record(b"y", offset=32), data=bytes(55)),
    'tensor "y": its bytes overlap those of "x"': encode(record(), record(b"y")),
    "the name appears twice": encode(record(), record(offset=32)),
    'tensor "x" has the unknown type 999': encode(record(kind=999)),
    'unknown tensor "x"; did you mean "X"?': encode(record(b"X")),
}
COPY = copies(x=("float32", (2, 3)))


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_bad_file_is_named_with_its_fault(kernsmith, tmp_path, cause):
    (tmp_path / "bad.gguf").write_bytes(DAMAGED[cause])
    run = ["run", kernsmith.save(COPY), "--input", "x=bad.gguf"]
    kernsmith.refuses(*run, saying=["bad.gguf (input 'x')", cause], preexec_fn=confined)


def test_a_file_that_is_cut_anywhere_is_refused(kernsmith, tmp_path):
    write_gguf(tmp_path / "m.gguf", {"x": np.ones((2, 3), "f"), "last": np.ones(8, "f")})
    whole = (tmp_path / "m.gguf").read_bytes()
    for length in range(len(whole) - 1, 0, -7):
        (tmp_path / "cut.gguf").write_bytes(whole[:length])
        kernsmith.refuses(
            "run", kernsmith.save(COPY), "--input", "x=cut.gguf", saying=["truncated"]
        )


def test_a_huge_file_is_not_read_through(kernsmith, tmp_path):
    hole = 1 << 38  # It takes no room on the disk, and minutes to read.
    path = tmp_path / "m.gguf"
    run = ["run", kernsmith.save(COPY), "--device", "cpu", "--input", "x=m.gguf"]
    try:
        with path.open("wb") as file:
            file.write(encode(record(b"large", [hole // 4]), record(offset=hole), data=b""))
            file.truncate(file.tell() + hole + 24)
        kernsmith(*run, preexec_fn=confined)
        with path.open("r+b") as file:
            file.write(encode(counts=(2**33, 0)))
        kernsmith.refuses(*run, saying=[f"{2**33} tensors, and the limit is"], preexec_fn=confined)
    finally:
        path.unlink()
