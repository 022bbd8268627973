"""What each verb does, prints and refuses."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

AFFINE = {
    "name": "affine",
    "dims": {"n": {"min": 1, "opt": 4096, "max": 65536}},
    "inputs": [{"name": "x", "dtype": "int32", "shape": ["n"], "range": [10, 20]}],
    "ops": [
        {"out": "tripled", "op": "mul", "in": ["x", 3]},
        {"out": "y", "op": "add", "in": ["tripled", 1]},
    ],
    "outputs": ["y"],
}

# Each total needs all of a column, and the result all of a row, so this takes two kernels.
TWO_KERNELS = {
    "inputs": [{"name": "x", "dtype": "float32", "shape": [64, 96]}],
    "ops": [
        {"out": "totals", "op": "sum", "in": ["x"], "dim": 0, "keepdim": True},
        {"out": "shifted", "op": "sub", "in": ["x", "totals"]},
        {"out": "peaks", "op": "amax", "in": ["shifted"], "dim": 1},
    ],
    "outputs": ["peaks"],
}

NO_COMPILERS = {"KERNSMITH_CXX": "/nonexistent/c++", "KERNSMITH_NVRTC": "/nonexistent"}


class TestUsage:
    @pytest.mark.parametrize(
        ("arguments", "phrases"),
        [
            ("", ["run", "tune", "emit", "explain", "doctor"]),
            ("db", ["list"]),
            ("walk", ["walk"]),
            ("run", ["FILE"]),
            ("run missing.json", ["missing.json", "No such file"]),
            ("run .", ["Is a directory"]),
            ("run program.json --fast", ["--fast"]),
            ("run program.json --device tpu", ["tpu", "cpu", "cuda", "sim"]),
            ("run program.json --input x", ["NAME=VALUE"]),
            ("run program.json --input z=z.npy", ["'z'", "valid names: x"]),
            ("run program.json --input x=missing.npy", ["missing.npy", "No such file"]),
            ("run program.json --output x=x.npy", ["'x'", "valid names: y"]),
            ("run program.json --dim m=1", ["'m'", "valid names: n"]),
            ("run program.json --dim n=1 --dim n=2", ["given twice"]),
            ("run program.json --dim n=1.5", ["--dim n", "'1.5'"]),
            ("run program.json --dim n=65537", ["65537", "65536"]),
            ("tune program.json --budget soon", ["--budget", "20s"]),
            ("tune program.json --budget 0s", ["--budget"]),
            ("tune program.json missing.json", ["missing.json"]),
            ("emit program.json --arch ampere", ["ampere", "sm_90"]),
            ("emit program.json --arch sm_35", ["sm_35"]),
            ("emit program.json --format sass", ["sass", "source, ptx, cubin"]),
            ("emit program.json --arch cpu --format ptx", ["CUDA"]),
            ("emit program.json --kernel 1", ["1 kernel"]),
            ("emit program.json --set colour=1", ["'colour'", "width"]),
            ("explain program.json --dim n=0", ["65536"]),
        ],
    )
    def test_bad_input_exits_with_2(self, kernsmith, arguments, phrases):
        kernsmith.save(AFFINE)
        kernsmith.refuses(*arguments.split(), saying=phrases)

    def test_a_bad_descriptor_is_named_with_the_place(self, kernsmith):
        program = kernsmith.save(AFFINE | {"ops": [{"out": "y", "op": "sigmod", "in": ["x"]}]})
        kernsmith.refuses("run", program, saying=["program.json", "ops[0]", "sigmoid"])

    @pytest.mark.parametrize("arguments", ["run missing.json", "run --no-such-flag"])
    def test_errors_are_json_too(self, kernsmith, arguments):
        assert list(kernsmith.json(*arguments.split(), status=2)) == ["error"]

    @pytest.mark.parametrize("verb", ["run", "tune", "emit", "explain"])
    def test_dims_must_suit_the_ops(self, kernsmith, verb):
        pairs = {"out": "y", "op": "reshape", "in": ["x"], "shape": ["n // 2", 2]}
        program = kernsmith.save(AFFINE | {"ops": [pairs]})
        kernsmith.refuses(verb, program, "--dim", "n=7", saying=["ops[0]", "n = 7"])

    def test_a_missing_compiler_exits_with_1(self, fresh, device):
        arguments = ["run", fresh.save(AFFINE), "--device", device]
        fresh.refuses(*arguments, saying=["/nonexistent"], status=1, env=NO_COMPILERS)

    def test_a_failed_print_exits_with_1(self, kernsmith):
        with open("/dev/full", "w") as full:
            kernsmith.refuses(
                "emit", kernsmith.save(AFFINE), saying=["write"], status=1, stdout=full
            )

    def test_names_cannot_steer_the_terminal(self, kernsmith):
        assert "\\x1b[2J" in kernsmith("run", "\x1b[2J", status=2).stderr

    def test_the_db_flag_beats_the_environment(self, fresh, tmp_path):
        assert fresh.json("db", "list")["db"] == str(fresh.db)
        assert fresh.json("db", "list", "--db", tmp_path / "b.db")["db"] == str(tmp_path / "b.db")


class TestRun:
    def test_a_second_process_compiles_nothing(self, fresh, device):
        arguments = ["run", fresh.save(AFFINE), "--device", device]
        cold, warm = fresh.json(*arguments), fresh.json(*arguments)
        assert (cold["kernels"], cold["cache_hits"], cold["tuned"]) == (1, 0, 0)
        assert warm["compiles"] == 0
        assert warm["cache_hits"] == cold["compiles"] > 0

    def test_generated_inputs_repeat_and_keep_to_their_range(self, kernsmith):
        (first, report), (second, _) = (kernsmith.run(AFFINE, {}, "y") for _ in range(2))
        assert report["dims"] == {"n": 4096}
        assert_array_equal(first, second)
        assert set(first) == {3 * x + 1 for x in range(10, 21)}

    def test_dims_come_from_the_flag_or_an_input_and_must_agree(self, kernsmith):
        assert kernsmith.run(AFFINE, {}, "y", "--dim", "n=5")[0].shape == (5,)
        y, _ = kernsmith.run(AFFINE, {"x": np.arange(3, dtype=np.int32)}, "y")
        assert y.tolist() == [1, 4, 7]
        arguments = ["--input", "x=x.npy", "--dim", "n=5"]
        kernsmith.refuses("run", "program.json", *arguments, saying=["x.npy", "3", "5"])

    def test_a_given_input_sizes_the_generated_ones(self, kernsmith, example):
        inputs = {"scale": np.ones((3, 1), np.float16)}
        weights, _ = kernsmith.run(example("dequant4"), inputs, "weights")
        assert weights.shape == (3, 128)
        assert set(weights.ravel()) == set(range(-8, 8))

    def test_lanes_may_be_folded_into_the_last_axis(self, kernsmith, example, rng):
        packed = rng.integers(0, 256, (5, 16, 4), np.uint8)
        apart, _ = kernsmith.run(example("dequant4"), {"packed": packed}, "weights")
        folded, _ = kernsmith.run(example("dequant4"), {"packed": packed.reshape(5, 64)}, "weights")
        assert_array_equal(apart, folded)

    def test_an_updated_strided_input_is_written(self, kernsmith, device):
        program = {
            "inputs": [{"name": "x", "dtype": "int32", "shape": [3, 5], "strides": [1, 4]}],
            "ops": [
                {"out": "row", "op": "select", "in": ["x"], "dim": 0, "index": 1},
                {"out": "filled", "op": "fill_", "in": ["row", -1]},
                {"out": "total", "op": "sum", "in": ["x"]},
            ],
            "outputs": ["total"],
        }
        x = np.arange(15, dtype=np.int32).reshape(3, 5)
        updated, report = kernsmith.run(program, {"x": x}, "x", "--check", device=device)
        x[1] = -1
        assert_array_equal(updated, x, strict=True)
        assert report["check"] == "passed"

    def test_a_file_must_fit_strides_that_overlap(self, kernsmith, tmp_path):
        expanded = {"name": "x", "dtype": "int32", "shape": [2, 2], "strides": [0, 1]}
        program = AFFINE | {"dims": {}, "inputs": [expanded]}
        y, _ = kernsmith.run(program, {"x": np.array([[1, 2], [1, 2]], np.int32)}, "y")
        assert y.tolist() == [[4, 7], [4, 7]]
        np.save(tmp_path / "x.npy", np.array([[1, 2], [3, 4]], np.int32))
        kernsmith.refuses("run", "program.json", "--input", "x=x.npy", saying=["x.npy", "[0, 1]"])

    def test_check_catches_a_miscompiled_kernel(self, fresh, tmp_path):
        adds_two = {"out": "y", "op": "add", "in": ["tripled", 2]}
        other = fresh.save(AFFINE | {"ops": [AFFINE["ops"][0], adds_two]})
        (tmp_path / "other.cpp").write_text(fresh("emit", other, "--arch", "cpu").stdout)
        compiler = tmp_path / "wrong-c++"
        compiler.write_text(f'#!/bin/sh\ncat >/dev/null\nexec c++ "$@" <"{tmp_path}/other.cpp"\n')
        compiler.chmod(0o700)

        arguments = ["run", fresh.save(AFFINE), "--device", "cpu", "--check"]
        report = fresh.json(*arguments, status=1, env={"KERNSMITH_CXX": str(compiler)})
        assert report["check"] == "failed"
        assert "4096" in report["outputs"][0]["mismatch"]

    def test_a_fault_writes_no_output(self, kernsmith, device, tmp_path):
        divide = {"out": "y", "op": "floor_divide", "in": [1, "x"]}
        program = kernsmith.save(AFFINE | {"ops": [divide]})
        np.save(tmp_path / "x.npy", np.array([1, 0], np.int32))
        arguments = ["--input", "x=x.npy", "--output", "y=y.npy", "--device", device]
        kernsmith.refuses("run", program, *arguments, saying=["ops[0]", "zero"])
        assert not (tmp_path / "y.npy").exists()

    def test_the_report_for_people(self, kernsmith):
        text = kernsmith("run", kernsmith.save(AFFINE), "--device", "cpu", "--check").stdout
        assert re.search(r"affine on cpu at n=4096.*\n +input +x +int32\[4096\] +generated\n", text)
        assert "match the reference" in text


class TestTune:
    def test_the_winner_is_stored_listed_and_used(self, fresh, device):
        program = [fresh.save(AFFINE), "--device", device]
        report = fresh.json("tune", *program, "--budget", "1s")
        (kernel,) = report["programs"][0]["kernels"]
        best = kernel["best"]
        assert report["estimated"] == (device == "sim")
        assert 0 < best["seconds"] <= kernel["default"]["seconds"]
        assert re.fullmatch(r"int32(x\d+)?", best["vector_type"])

        (winner,) = fresh.json("db", "list")["winners"]
        assert (winner["name"], winner["config"]) == ("affine", best["config"])
        assert ("~" in fresh("db", "list").stdout) == (device == "sim")
        elsewhere = "cpu" if device == "sim" else "sim"
        assert fresh.json("db", "list", "--device", elsewhere)["winners"] == []

        run = fresh.json("run", *program, "--check")
        assert (run["tuned"], run["compiles"], run["check"]) == (1, 0, "passed")
        (explained,) = fresh.json("explain", *program)["kernels"]
        assert (explained["config_source"], explained["config"]) == ("tuned", best["config"])
        assert fresh.json("emit", *program)["kernels"][0]["config"] == best["config"]

    def test_an_unusable_database_is_refused_before_the_search(self, fresh):
        arguments = ["tune", fresh.save(AFFINE), "--device", "sim", "--db", "/dev/null/k.db"]
        fresh.refuses(*arguments, saying=["cannot tune into /dev/null/k.db"], status=1)

    def test_a_terminal_gets_a_progress_bar_and_estimates_are_marked(self, fresh):
        screen, terminal = pty.openpty()
        arguments = ["tune", fresh.save(AFFINE), "--device", "sim", "--budget", "500ms"]
        text = fresh(*arguments, stderr=terminal, env={"TERM": "xterm"}).stdout
        os.close(terminal)
        assert re.search(r"\r.*[█░]{20} +\d+%", os.read(screen, 1 << 16).decode(errors="ignore"))
        os.close(screen)
        assert re.search(r"default +~.*int32.*\n +best +~.*int32", text)
        assert "estimate" in text


class TestEmit:
    def test_source_needs_no_compiler(self, kernsmith):
        program = kernsmith.save(AFFINE)
        assert "__global__" in kernsmith("emit", program, env=NO_COMPILERS).stdout

    def test_cpu_source_compiles_as_it_stands(self, kernsmith):
        source = kernsmith("emit", kernsmith.save(AFFINE), "--arch", "cpu").stdout
        command = ["c++", "-std=c++17", "-march=native", "-fsyntax-only", "-xc++", "-"]
        subprocess.run(command, input=source, text=True, check=True)

    def test_ptx_follows_the_arch_and_the_settings(self, kernsmith):
        arguments = ["emit", kernsmith.save(AFFINE), "--arch", "sm_86", "--format", "ptx"]
        narrow, wide = (kernsmith(*arguments, "--set", f"width={n}").stdout for n in (1, 4))
        assert ".target sm_86" in wide
        assert re.search(r"ld\.global\S*\.v4", wide)
        assert not re.search(r"ld\.global\S*\.v4", narrow)

    def test_an_illegal_value_lists_the_legal_ones(self, kernsmith):
        program = kernsmith.save(AFFINE)
        message = kernsmith("emit", program, "--set", "width=3", status=2).stderr
        listed = message.rsplit(": ", 1)[1].strip().split(", ")
        assert {"1", "2", "4"} <= set(listed)

    def test_a_cubin_is_one_kernel(self, kernsmith):
        arguments = ["emit", kernsmith.save(TWO_KERNELS), "--format", "cubin"]
        kernsmith.refuses(*arguments, saying=["--kernel"])
        cubin = kernsmith(*arguments, "--kernel", 1, text=False).stdout
        assert cubin.startswith(b"\x7fELF")
        assert bytes.fromhex(kernsmith.json(*arguments)["kernels"][1]["code"]) == cubin


class TestExplain:
    def test_fusion_and_traffic(self, kernsmith, device):
        arguments = ["explain", kernsmith.save(TWO_KERNELS), "--device", device]
        report = kernsmith.json(*arguments)
        first, second = report["kernels"]
        assert [op["out"] for op in first["ops"]] == ["totals"]
        assert [op["out"] for op in second["ops"]] == ["shifted", "peaks"]
        assert (first["boundary"] == "", second["boundary"] == "") == (True, False)
        assert first["bytes_moved"] == 4 * (64 * 96 + 96)
        assert second["bytes_moved"] == 4 * (64 * 96 + 96 + 64)
        assert report["workspace_bytes"] >= 4 * 96
        assert first["config_source"] == "default"

        text = kernsmith(*arguments).stdout
        assert "shifted = sub, peaks = amax" in text
        assert second["boundary"] in text
        assert ("occupancy" in text) == (device == "sim")

    def test_every_op_is_accounted_for(self, kernsmith, example):
        program = example("unpack3")
        report = kernsmith.json("explain", kernsmith.save(program), "--device", "cpu")
        listed = report["kernels"][0]["ops"] + report["free_ops"]
        assert sorted(op["out"] for op in listed) == sorted(op["out"] for op in program["ops"])

    def test_cuda_resources(self, fresh):
        report = fresh.json("explain", fresh.save(AFFINE), "--device", "sim:sm_90", "--dim", "n=64")
        (kernel,) = report["kernels"]
        assert kernel["bytes_moved"] == 2 * 4 * 64
        assert 0 < kernel["registers"] <= 255
        assert kernel["spill_bytes"] == 0
        assert 0 < kernel["occupancy"] <= 1
        assert fresh.json("db", "list")["totals"]["jobs"] == 0


class TestDoctorAndDb:
    def test_a_healthy_installation(self, kernsmith, build_dir):
        report = kernsmith.json("doctor")
        assert report["simulator"] == str(build_dir / "lib/libkernsmith-sim.so")
        working = {device["name"].split(":")[0] for device in report["devices"] if device["ok"]}
        assert {"cpu", "sim"} <= working

    def test_missing_compilers_are_named(self, kernsmith):
        text = kernsmith("doctor", env=NO_COMPILERS, status=1).stdout
        assert "/nonexistent/c++" in text
        assert "pip install nvidia-cuda-nvrtc" in text

    def test_a_database_that_others_can_write_is_reported(self, fresh):
        fresh.db.touch()
        fresh.db.chmod(0o666)
        assert "chmod go-w" in fresh.json("doctor", "--device", "cpu", status=1)["db_problem"]

    def test_listing_makes_no_file(self, fresh):
        assert fresh.json("db", "list")["winners"] == []
        assert not fresh.db.exists()

    def test_a_damaged_database_does_not_stop_a_run(self, fresh):
        fresh.db.write_text(json.dumps(AFFINE) * 10)
        fresh.refuses("db", "list", saying=[str(fresh.db)], status=1)
        assert fresh.json("doctor", "--device", "cpu", status=1)["db_problem"]
        assert (
            fresh.json("run", fresh.save(AFFINE), "--device", "cpu", "--check")["check"] == "passed"
        )
