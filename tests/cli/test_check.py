"""`--check` and the tuner, on kernels that a faulty compiler has made wrong."""

import numpy as np
import pytest


def op(out, name, *operands, **attributes):
    return {"out": out, "op": name, "in": list(operands), **attributes}


def program(inputs, *ops):
    tensors = [{"name": name, "dtype": dtype, "shape": shape} for name, dtype, shape in inputs]
    return {"inputs": tensors, "ops": list(ops), "outputs": ["y"]}


@pytest.fixture
def miscompiled(tmp_path):
    """The environment for a compiler that first edits the source."""

    def environment(edit):
        compiler = tmp_path / "cxx"
        compiler.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && exec g++ "$@"\nsed \'{edit}\' | g++ "$@"\n'
        )
        compiler.chmod(0o755)
        return {"KERNSMITH_CXX": str(compiler)}

    return environment


def both_refuse(command, file, saying, **options):
    for verb in (["run", file, "--check"], ["tune", file, "--budget", "1ms"]):
        result = command(*verb, "--device", "cpu", status=1, **options)
        assert saying in result.stdout + result.stderr


def test_a_wrong_factor_shows_beside_scales_that_are_read_from_bytes(fresh, miscompiled):
    # Of 512 random float16, some are NaN.
    descriptor = program(
        [("w", "uint8", [16, 1024])],
        op("d", "view", "w", dtype="float16"),
        op("wide", "cast", "d", dtype="float32"),
        op("scaled", "mul", "wide", 1234),
        op("y", "sum", "scaled", dim=1),
    )
    both_refuse(fresh, fresh.save(descriptor), "are wrong", env=miscompiled("s/1234.0f/1300.0f/"))


def test_a_kernel_that_is_wrong_only_on_infinities_is_refused(fresh, miscompiled):
    descriptor = program([("x", "float32", [64])], op("y", "clamp_max", "x", 1234))
    env = miscompiled("s/1234.0f/1300.0f/")
    both_refuse(fresh, fresh.save(descriptor), "with NaN and infinities", env=env)


def test_a_check_that_can_compare_nothing_fails(kernsmith):
    descriptor = program(
        [("x", "float32", [64])], op("low", "sub", "x", 10), op("y", "sqrt", "low")
    )
    both_refuse(kernsmith, kernsmith.save(descriptor), "only 0 of 64 values could be compared")

    np.save(kernsmith.folder / "x.npy", np.full(64, 1, np.float32))
    given = ("--input", "x=x.npy", "--check", "--device", "cpu")
    report = kernsmith.json("run", "program.json", *given, status=1)
    assert report["check"] == "failed"
    assert "64 NaN" in report["outputs"][0]["inconclusive"]

    np.save(kernsmith.folder / "x.npy", np.full(64, 11, np.float32))
    assert kernsmith.json("run", "program.json", *given)["check"] == "passed"


def test_other_data_is_tried_where_the_first_gives_only_nan(kernsmith, device):
    descriptor = program(
        [("x", "float32", [4, 256])], op("logs", "log", "x"), op("y", "sum", "logs", dim=1)
    )
    y, report = kernsmith.run(descriptor, {}, "y", "--check", device=device)
    assert report["check"] == "passed"
    assert np.isfinite(y).all()
    kernsmith("tune", "program.json", "--budget", "1ms", "--device", device)


def test_positions_that_count_a_mask_can_be_checked(kernsmith):
    descriptor = program(
        [("table", "float32", [514, 16]), ("mask", "int64", [1, 512])],
        op("counts", "cumsum", "mask", dim=1),
        op("kept", "mul", "counts", "mask"),
        op("positions", "add", "kept", 1),
        op("y", "embedding", "table", "positions"),
    )
    y, report = kernsmith.run(descriptor, {}, "y", "--check")
    assert report["check"] == "passed"
    assert len(np.unique(y[0], axis=0)) > 2
