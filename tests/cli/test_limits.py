"""What is past a limit of docs/limits.md is refused, in bounded time and memory."""

import json
import resource
from itertools import pairwise

import pytest


def confined():
    """A refusal needs a small part of either. Past them, the command fails in another way."""
    resource.setrlimit(resource.RLIMIT_DATA, (600_000_000, 600_000_000))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def program(shape=(), ops=(), dims="n", **keys):
    return json.dumps(
        {
            "version": 1,
            "dims": {name: {"min": 1, "max": 1000} for name in dims},
            "inputs": [{"name": "x", "dtype": "int8", "shape": shape, **keys}],
            "ops": ops,
            "outputs": ["y" if ops else "x"],
        }
    )


def one_op(op, **attributes):
    return program(["n"], [{"op": op, "in": "x", "out": "y", **attributes}])


POWER = "(" + "*".join(["(a+b+c+d+e+f+g+h+i+j)"] * 4) + ")"
DESCRIPTORS = {
    "at most 500000 values": lambda: "[" + "0," * 4_000_000 + "0]",
    "may nest at most 64 deep": lambda: "[" * 400_000,
    "dims: there may be at most 4096": lambda: program(dims=[f"d{k}" for k in range(4097)]),
    "at most 50000 ops": lambda: program(ops=[{}] * 50_001),
    "inputs[0].shape: a tensor may have at most 32 dim": lambda: program(["n"] * 100_000),
    "ops[0].shape: a tensor may have at most 32": lambda: one_op("view", shape=["n"] * 100_000),
    "at most 2^48 elements": lambda: program([2**48 + 1]),
    "shape[0]: its sizes take too much work": lambda: program(
        [f"{POWER} * {POWER}"], dims="abcdefghij"
    ),
    "take 240 MB ('x' takes 120 MB), and the limit is 200 MB": lambda: program([120_000_000]),
    "('y' takes 1100 TB)": lambda: one_op("repeat", repeats=[2**40]),
    "('x' takes 18446744 TB)": lambda: program([5], strides=[2**62]),
}


@pytest.mark.parametrize("cause", DESCRIPTORS)
def test_a_descriptor(kernsmith, tmp_path, cause):
    (tmp_path / "p.json").write_text(DESCRIPTORS[cause]())
    kernsmith.refuses("run", "p.json", saying=[cause], preexec_fn=confined)


@pytest.mark.slow
def test_ops_that_expand_too_far(kernsmith, tmp_path):
    names = ["x", *(f"t{k}" for k in range(49_000)), "y"]
    ops = [
        {"op": "gelu", "approximate": "tanh", "in": source, "out": result}
        for source, result in pairwise(names)
    ]
    (tmp_path / "p.json").write_text(program(["n"], ops, dtype="float16"))
    kernsmith.refuses("run", "p.json", saying=["250000 primitive steps"], preexec_fn=confined)


def test_an_endless_descriptor(kernsmith):
    kernsmith.refuses("run", "/dev/zero", saying=["limit of 8 MiB"], preexec_fn=confined)


def test_an_import(kernsmith):
    text = "[" + "0," * 15_000_000 + "0]"
    saying = ["-: it may hold at most 2000000 values"]
    kernsmith.refuses("db", "import", "-", input=text, saying=saying, preexec_fn=confined)


def npy_start(shape):
    header = f"{{'descr': '|i1', 'fortran_order': True, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\x02\x00" + len(header).to_bytes(4, "little") + header


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        (
            "x.npy",
            npy_start((1 << 30,)),
            "needs 1073741824 bytes, and there is memory for 200000000",
        ),
        ("x.npy", npy_start((1,) * 100_000 + (1 << 20,)), "at most 32 dimensions"),
        ("x.safetensors", (1 << 30).to_bytes(8, "little"), "larger than the limit of 32 MiB"),
    ],
    ids=["bytes", "rank", "header"],
)
def test_a_tensor_file(kernsmith, tmp_path, name, start, cause):
    (tmp_path / "p.json").write_text(program(["n"]))
    with (tmp_path / name).open("wb") as file:
        file.write(start)
        file.truncate(len(start) + (1 << 30))
    kernsmith.refuses("run", "p.json", "--input", f"x={name}", saying=[cause], preexec_fn=confined)
