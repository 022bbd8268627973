"""Inputs from .npz archives and sharded checkpoints, and files that are known by their content."""

import io
import json
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from test_npy import copies

SAMPLE = np.arange(6000, dtype=np.float32).reshape(2, 3000)
COPY = copies(x=("float32", SAMPLE.shape))


def read(kernsmith, source):
    return kernsmith.run(COPY, {}, "x_out", "--input", f"x={source}")[0]


def refuses(kernsmith, source, *saying):
    kernsmith.refuses("run", kernsmith.save(COPY), "--input", f"x={source}", saying=saying)


def written(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def zipped(name, contents, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(name, contents)
    return file.getvalue()


def flipped(contents, place):
    return contents[:place] + bytes([contents[place] ^ 255]) + contents[place + 1 :]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(kernsmith, tmp_path, save):
    odd = np.asfortranarray(SAMPLE + 1).astype(">f4")
    save(tmp_path / "a.npz", SAMPLE + 2, x=SAMPLE, **{"層/0:w": odd})
    for source, expected in {"a.npz": 0, "a.npz:層/0:w": 1, "a.npz:arr_0": 2}.items():
        assert_array_equal(read(kernsmith, source), SAMPLE + expected, strict=True)


STORED = written(np.savez, x=SAMPLE)
COMPRESSED = written(np.savez_compressed, x=SAMPLE)
BAD_ARCHIVES = {
    "truncated, or not an .npz file": STORED[:-30],
    'tensor "x": damaged: its checksum is wrong': flipped(STORED, 1000),
    'tensor "x": damaged': flipped(COMPRESSED, 57),
    'tensor "x": holds float64': written(np.savez, x=SAMPLE.astype(float)),
    'unknown tensor "x"; did you mean "X"?': written(np.savez, X=SAMPLE),
    "no .npy file in it": zipped("archive/data.pkl", b"."),
    "in a way that NumPy does not write": zipped("x.npy", b".", zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("cause", BAD_ARCHIVES)
def test_a_bad_archive_is_named_with_its_fault(kernsmith, tmp_path, cause):
    (tmp_path / "bad.npz").write_bytes(BAD_ARCHIVES[cause])
    refuses(kernsmith, "bad.npz", "bad.npz (input 'x')", cause)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sharded_checkpoint_is_read_through_its_index(kernsmith, tmp_path, encoding):
    # As in the hub's cache, the folder holds links to files that have other names.
    (tmp_path / "snapshot").mkdir()
    shards = {"x": "1.safetensors", "layers.1.w": "2.safetensors", "other": "absent.safetensors"}
    for number, name in enumerate(["x", "layers.1.w"]):
        safetensors.numpy.save_file({name: SAMPLE + number}, tmp_path / f"blob{number}")
        (tmp_path / "snapshot" / shards[name]).symlink_to(f"../blob{number}")
    (tmp_path / "blob").write_text(json.dumps({"metadata": {}, "weight_map": shards}), encoding)
    (tmp_path / "snapshot/index").symlink_to("../blob")

    assert_array_equal(read(kernsmith, "snapshot/index"), SAMPLE)
    assert_array_equal(read(kernsmith, "snapshot/index:layers.1.w"), SAMPLE + 1)
    refuses(kernsmith, "snapshot/index:other", "its shard snapshot/absent.safetensors: cannot read")
    refuses(kernsmith, "snapshot/index:layers.2.w", 'did you mean "layers.1.w"?')


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ({"hidden_size": 8}, "it has no weight_map"),
        ([], "index: expected an object"),
        ({"weight_map": {"x": 1}}, "index.weight_map.x: expected a string"),
        ({"weight_map": {"x": "../m.safetensors"}}, "a file in the index's folder"),
        ({"weight_map": {"x": "/m.safetensors"}}, "a file in the index's folder"),
        ({"weight_map": {"x": "index.json"}}, "JSON, where tensors are needed"),
    ],
)
def test_a_bad_index_is_named_with_its_fault(kernsmith, tmp_path, index, cause):
    (tmp_path / "index.json").write_text(json.dumps(index))
    refuses(kernsmith, "index.json", "index.json (input 'x')", cause)


def test_a_file_is_known_by_its_content(kernsmith, tmp_path):
    # This header's length starts with a brace, as JSON does.
    header = json.dumps({"x": {"dtype": "F32", "shape": [2, 3000], "data_offsets": [0, 24000]}})
    braced = ord("{").to_bytes(8, "little") + header.ljust(ord("{")).encode() + SAMPLE.tobytes()
    files = {"a.safetensors": written(np.save, SAMPLE), "b.npy": STORED, "c.gguf": braced}
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
        assert_array_equal(read(kernsmith, name), SAMPLE)
    refuses(kernsmith, "a.safetensors:x", "a .npy file's tensor has no name")
    (tmp_path / "d.csv").write_text("1,2,3\n")
    refuses(kernsmith, "d.csv", "not a .npy, .npz, .safetensors or GGUF file")


@pytest.mark.parametrize("output", ["m.gguf", "m.npz:x", "model.safetensors.index.json"])
def test_a_checkpoint_is_never_an_output(kernsmith, output):
    run = ["run", kernsmith.save(COPY), "--output", f"x_out={output}"]
    kernsmith.refuses(*run, saying=["only .npy"])
