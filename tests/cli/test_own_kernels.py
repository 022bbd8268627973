"""Users' kernels through the command: running, caching, guards, bundles and bad input."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from own_kernels import AFFINE, BODY_LINE, MARKED, RIGHT, numbers, write_kernel


def run(command, kernel, count, device, descriptor=AFFINE):
    """What the kernel adds to three times its input, and the report."""
    x = numbers(count)
    y, report = command.run(descriptor, {"x": x}, "y", "--kernel", kernel, device=device)
    (added,) = set(y - 3 * x)
    return added, report


def test_a_second_process_compiles_nothing_until_a_header_changes(fresh, device):
    folder = fresh.folder / "a folder"
    kernel = write_kernel(
        folder, device, "y[i] = 3 * x[i] + kAdded;", prelude="#include <outer.h>", include=["lib"]
    )
    (folder / "lib").mkdir()
    (folder / "lib/outer.h").write_text('#include "../inner.h"\n#include "../inner.h"')
    (folder / "inner.h").write_text("#pragma once\nconstexpr int kAdded = 5;\n")
    assert run(fresh, kernel, 100, device)[0] == 5

    # Neither a move nor another editor's habits change the kernel.
    moved = shutil.move(folder, fresh.folder / "moved") / kernel.name
    inner = moved.with_name("inner.h")
    inner.write_bytes(b"\xef\xbb\xbf" + inner.read_bytes().replace(b"\n", b"\r\n"))
    added, report = run(fresh, moved, 100, device)
    assert (added, report["compiles"], report["kernels"]) == (5, 0, 1)

    inner.write_text("#pragma once\nconstexpr int kAdded = 7;\n")
    added, report = run(fresh, moved, 100, device)
    assert (added, report["compiles"]) == (7, 1)


def test_a_change_to_a_library_header_is_a_miss(fresh, device, monkeypatch):
    library = fresh.folder / "library"
    library.mkdir()
    monkeypatch.setenv("CPATH" if device == "cpu" else "KERNSMITH_CUDA_INCLUDE", str(library))
    kernel = write_kernel(
        fresh.folder, device, "y[i] = 3 * x[i] + added(2);", prelude="#include <cuda_fp16.h>"
    )
    (library / "cuda_fp16.h").write_text("#include <detail.h>\n")
    for factor in (2, 3):
        (library / "detail.h").write_text(f"inline int added(int k) {{ return {factor} * k; }}\n")
        assert run(fresh, kernel, 10, device)[0] == 2 * factor


def test_generated_code_serves_what_the_kernel_does_not(kernsmith, device):
    kernel = write_kernel(kernsmith.folder, device, MARKED, guards=["n % 4 == 0 and not n > 100"])
    for count, expected in [(8, 2), (9, 1), (104, 1)]:
        added, report = run(kernsmith, kernel, count, device)
        assert (added, report["fallback"]) == (expected, expected == 1)
    other = "sim" if device == "cpu" else "cpu"
    assert run(kernsmith, kernel, 8, other)[0] == 1
    kernsmith.refuses(
        "run", "program.json", "--kernel", kernel, "--device", device, "--dim", "n=8", "--check",
        status=1, saying=["fails the check", "'y': at [0]"],
    )  # fmt: skip


def test_each_verb_says_why_a_kernel_is_not_used(kernsmith):
    kernel = write_kernel(kernsmith.folder, "sim", guards=["n % 4 == 0"])
    program = (kernsmith.save(AFFINE), "--kernel", kernel)
    for verb in (["run"], ["explain"], ["export"], ["tune", "--budget", "1ms"]):
        said = kernsmith(*verb, *program, "--device", "cpu", "--db", "own.db").stderr
        assert f"{kernel.name} is not used on the CPU" in said
    assert "another target." in kernsmith("run", *program, "--device", "cpu").stdout
    guarded = kernsmith("run", *program, "--device", "sim", "--dim", "n=9")
    assert 'Generated code ran, since guards[0]: "n % 4 == 0" is false' in guarded.stdout
    assert not guarded.stderr


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (f"{RIGHT} if (i == 0) y[n] = 0;", "'y': written outside its bounds"),
        (f"{RIGHT} if (i == 0 && n % 64) y[n] = 0;", "which its guards allow"),
        ("static_cast<volatile int*>(y)[i + (1LL << 44)] = 0;", "fails the check"),
    ],
    ids=["overrun", "overrun at odd sizes", "crash"],
)
def test_a_check_finds_what_tuning_would(kernsmith, device, body, phrase):
    kernel = write_kernel(kernsmith.folder, device, body)
    check = ("run", kernsmith.save(AFFINE), "--kernel", kernel, "--device", device, "--check")
    kernsmith.refuses(*check, "--output", "y=y.npy", status=1, saying=[kernel.name, phrase])
    assert not (kernsmith.folder / "y.npy").exists()


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_kernel_that_adds_to_its_output_is_told_of_zeroed(kernsmith, is_declared):
    declared = {"ops": [], "outputs": [{"name": "y", "dtype": "int32", "shape": ["n"]}]}
    program = kernsmith.save(AFFINE | declared if is_declared else AFFINE)
    kernel = write_kernel(kernsmith.folder, "sim", "y[i] += 3 * x[i] + 1;")
    check = ("run", program, "--kernel", kernel, "--device", "sim", "--check")
    report = kernsmith.json(*check, status=1)
    assert (report["check"], '"zeroed"' in report["fault"]) == ("failed", True)
    write_kernel(kernsmith.folder, "sim", "y[i] += 3 * x[i] + 1;", zeroed=["y"])
    kernsmith(*check)
    write_kernel(kernsmith.folder, "sim", f"{RIGHT} if (i == 0) y[n] = 0;")
    assert "zeroed" not in kernsmith.json(*check, status=1)["fault"]


def test_a_size_that_its_argument_cannot_hold_falls_back(kernsmith, device):
    kernel = write_kernel(
        kernsmith.folder,
        device,
        MARKED,
        signature="const int* x, int* y, unsigned char n",
        arguments=["x", "y", {"uint8": "n"}],
    )
    assert [run(kernsmith, kernel, count, device)[0] for count in (255, 256)] == [2, 1]


def test_a_grid_that_is_not_whole_clusters_falls_back(kernsmith):
    kernel = write_kernel(kernsmith.folder, "sim", MARKED, cluster=[2])
    assert [run(kernsmith, kernel, count, "sim:sm_90")[0] for count in (128, 129)] == [2, 1]


def test_parameters_arrive_as_macros_and_as_template_arguments(kernsmith, device):
    # Our own header has template parameters named N and T, and no macro may reach those.
    prelude = "#include <kernsmith/vec.h>\n#include <cstdint>\ntemplate <int SCALE, bool ON>"
    kernel = write_kernel(
        kernsmith.folder,
        device,
        "y[i] = SCALE * x[i] + std::int32_t(ON ? 2-N + T + FROM_OPTION + a * b + c : 0);",
        prelude=prelude,
        signature="const int* x, int* y, long long n, float a, double b, short c",
        entry="affine<SCALE, ON>",
        parameters={"SCALE": [3, 1], "ON": [True, False], "N": [-10], "T": 100},
        options=["-DFROM_OPTION=1000"],
        arguments=["x", "y", {"int64": "n"}, {"float": 0.5}, {"float64": "2 * n"}, {"int16": -7}],
    )
    assert run(kernsmith, kernel, 20, device)[0] == 2 + 10 + 100 + 1000 + 20 - 7


def test_an_option_asks_for_one_architectures_own_instructions(kernsmith):
    prelude = "#ifndef __CUDA_ARCH_FEAT_SM90_ALL\n#define __CUDA_ARCH_FEAT_SM90_ALL 0\n#endif"
    body = "y[i] = 3 * x[i] + __CUDA_ARCH__ + __CUDA_ARCH_FEAT_SM90_ALL;"
    kernel = write_kernel(kernsmith.folder, "sim", body, prelude=prelude, options=["-arch=sm_90a"])
    assert [run(kernsmith, kernel, 8, f"sim:sm_{sm}")[0] for sm in (80, 90)] == [800, 901]


def test_a_bundle_carries_each_target_its_kernel_and_fallback(kernsmith):
    cuda = write_kernel(kernsmith.folder, "sim", MARKED, guards=["n % 2 == 0"])
    cpu = write_kernel(kernsmith.folder, "cpu", "y[i] += 3 * x[i] + 3;", zeroed=["y"])
    export = ("export", kernsmith.save(AFFINE), "--arch", "sm_80", "--arch", "portable")
    kernsmith(*export, "--kernel", cuda, "--kernel", cpu, "--output", "both.ksb")
    kernsmith(*export, "--kernel", cuda, "--output", "cuda.ksb")
    for file in kernsmith.folder.glob("*.cc"):
        file.unlink()

    no_compilers = {"KERNSMITH_NVRTC": "/none", "KERNSMITH_CXX": "/none"}
    for bundle, device, count, added in [
        ("both.ksb", "sim", 6, 2),
        ("both.ksb", "sim", 7, 1),
        ("both.ksb", "cpu", 7, 3),
        ("cuda.ksb", "cpu", 6, 1),
    ]:
        np.save(kernsmith.folder / "x.npy", numbers(count))
        files = ("--input", "x=x.npy", "--output", "y=y.npy")
        kernsmith("run", bundle, "--device", device, *files, env=no_compilers)
        assert_array_equal(np.load(kernsmith.folder / "y.npy"), 3 * numbers(count) + added)


def test_emit_prints_the_source_with_its_headers_and_config(kernsmith):
    (kernsmith.folder / "three.h").write_text("constexpr int kThree = 3;\n")
    body = "y[i] = kThree * x[i] + ADDED;"
    kernel = write_kernel(
        kernsmith.folder, "sim", body, prelude='#include "three.h"', parameters={"ADDED": [1, 4321]}
    )
    emit = ("emit", kernsmith.save(AFFINE), "--kernel", kernel, "--set", "ADDED=4321")
    (listing,) = kernsmith.json(*emit)["kernels"]
    assert listing["config"] == {"ADDED": 4321}
    assert listing["code"].index("kThree = 3") < listing["code"].index(body)
    assert "4321" in kernsmith(*emit, "--kernel", 0, "--format", "ptx").stdout


def test_explain_counts_a_kernel_and_places_its_fault(kernsmith):
    explain = ("explain", kernsmith.save(AFFINE), "--device", "sim", "--kernel")
    strided = "const long long j = i % 64 * 64 + i / 64; y[j] = 3 * x[j] + 1;"
    own, fallback = kernsmith.json(*explain, write_kernel(kernsmith.folder, "sim", strided))[
        "kernels"
    ]
    assert (own["skeleton"], fallback["fallback"]) == ("user", True)
    # Each of the 4,096 elements is in a sector of its own.
    traffic = [
        (it["name"], it["sectors"], it["least_sectors"]) for it in own["counters"]["buffers"]
    ]
    assert traffic == [("x", 4096, 512), ("y", 4096, 512)]

    kernel = write_kernel(kernsmith.folder, "sim", "y[i + 1000] = x[i];")
    assert f"cuda.cc:{BODY_LINE}" in kernsmith.json(*explain, kernel, status=1)["fault"]


@pytest.mark.parametrize("verb", ["run", "tune"])
def test_a_compile_error_has_the_line_and_the_config(kernsmith, device, verb):
    kernel = write_kernel(kernsmith.folder, device, "y[i] = nonsense + K;", parameters={"K": [6]})
    place = f"cpu.cc:{BODY_LINE}:" if device == "cpu" else f"cuda.cc({BODY_LINE})"
    arguments = (verb, kernsmith.save(AFFINE), "--kernel", kernel, "--device", device)
    kernsmith.refuses(*arguments, saying=[kernel.name, "K=6", place, "nonsense"])


@pytest.mark.parametrize(
    ("entry", "body", "phrase"),
    [
        ("afine<K>", RIGHT, "afine"),
        ("affine", RIGHT, "Give a template all of its arguments"),
        ("affine<K>", "y[i] = nonsense;", "nonsense"),
    ],
)
def test_a_bad_entry_shows_none_of_our_templates(kernsmith, device, entry, body, phrase):
    keys = {"prelude": "template <int K>", "entry": entry, "parameters": {"K": [1]}}
    kernel = write_kernel(kernsmith.folder, device, body, **keys)
    arguments = ("run", kernsmith.save(AFFINE), "--kernel", kernel, "--device", device)
    said = kernsmith(*arguments, status=2).stderr
    assert phrase in said
    assert "kernsmith_entry" not in said
    assert "KernsmithCheck" not in said


def test_shared_memory_with_no_size_comes_with_advice(kernsmith):
    body = "extern __shared__ volatile int s[]; s[threadIdx.x] = x[i];"
    kernel = write_kernel(kernsmith.folder, "sim", body)
    arguments = ("run", kernsmith.save(AFFINE), "--kernel", kernel, "--device", "sim")
    kernsmith.refuses(*arguments, status=1, saying=['"shared_bytes"'])


@pytest.mark.parametrize(
    ("header", "advice"), [("iostream", "__CUDACC_RTC__"), ("cuda_fp16.h", "pip install")]
)
def test_a_missing_header_comes_with_advice(kernsmith, monkeypatch, header, advice):
    monkeypatch.setenv("KERNSMITH_CUDA_INCLUDE", str(kernsmith.folder))
    kernel = write_kernel(kernsmith.folder, "sim", prelude=f"#include <{header}>")
    arguments = ("run", kernsmith.save(AFFINE), "--kernel", kernel, "--device", "sim")
    kernsmith.refuses(*arguments, saying=["cuda.cc(1)", header, advice])


@pytest.mark.parametrize(
    ("signature", "phrase"),
    [
        ("const int* x, int* y, long long n, int more", "arguments lists 3"),
        ("const int* x, int* y, int n", "arguments[2] is int64"),
        ("const int* x, int* y, double n", "arguments[2] is int64"),
        ("long long x, int* y, long long n", "arguments[0] is a tensor"),
        ("const int* x, const int* y, long long n", "arguments[1] is written"),
        ("const long long* x, int* y, long long n", "arguments[0] is a tensor of int32"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(kernsmith, device, signature, phrase):
    kernel = write_kernel(kernsmith.folder, device, "", signature=signature)
    arguments = ("run", kernsmith.save(AFFINE), "--kernel", kernel, "--device", device)
    kernsmith.refuses(*arguments, saying=[phrase, "The entry point takes ("])


@pytest.mark.parametrize(
    ("device", "dtype", "pointee", "fits"),
    [
        ("sim", "float32", "__half", False),
        ("sim", "float16", "__nv_bfloat16", False),
        ("sim", "bfloat16", "__half2", False),
        ("sim", "float16", "__half", True),
        ("sim", "float16", "unsigned", True),
        ("cpu", "float16", "float", False),
        ("cpu", "float32", "double", False),
        ("cpu", "float16", "ks::bfloat16", False),
        ("cpu", "bfloat16", "ks::bfloat16", True),
    ],
)
def test_one_kind_of_float_is_not_taken_for_another(kernsmith, device, dtype, pointee, fits):
    descriptor = {
        "dims": AFFINE["dims"],
        "inputs": [{"name": "x", "dtype": dtype, "shape": ["n"]}],
        "outputs": [{"name": "y", "dtype": "int32", "shape": ["n"]}],
    }
    signature = f"const {pointee}* __restrict__ x, int* y, long long n"
    kernel = write_kernel(kernsmith.folder, device, "", signature=signature)
    arguments = ("run", kernsmith.save(descriptor), "--kernel", kernel, "--device", device)
    said = kernsmith(*arguments, status=0 if fits else 2).stderr
    assert fits or f"a tensor of {dtype}, and its parameter points at another kind" in said


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ({"version": 2}, "version: this Kernsmith reads version 1"),
        ({"grid": None}, '"grid" is missing'),
        ({"gird": [1]}, 'did you mean "grid"'),
        ({"target": "hip"}, 'target: expected "cuda" or "cpu"'),
        ({"source": "lost.cu"}, "source: there is no file"),
        ({"include": ["lost"]}, "include: there is no folder"),
        ({"options": ["-I."]}, 'options[0]: list folders under "include"'),
        ({"options": ["--no-such-option"]}, "--no-such-option"),
        ({"entry": "lost"}, '"lost"'),
        ({"tile": 4}, "tile: this is for the CPU"),
        ({"grid": ["n / 2"]}, "grid[0]: in the expression"),
        ({"grid": ["m"]}, 'grid[0]: unknown parameter or dim "m"'),
        ({"guards": ["n > 1 && n < 9"]}, "expected `and` or `or`"),
        ({"block": [64, 64]}, "block[1]"),
        ({"parameters": {"K": []}}, "parameters.K: expected from 1"),
        ({"parameters": {"K": [1, 1]}}, "1 is listed twice"),
        ({"parameters": {"K": ["float"]}}, "parameters.K[0]: expected an integer"),
        ({"parameters": {"n": [1]}}, "parameters.n: this already names a dim"),
        ({"parameters": {"K; x": [1]}}, "a parameter's name"),
        ({"parameters": {"K": [1, 2]}, "restrictions": ["K > 1"]}, "the default config"),
        ({"parameters": {"K": [0]}, "grid": ["n // K"]}, "grid[0]"),
        ({"arguments": ["x", "z"]}, 'arguments[1]: unknown input or output "z"'),
        ({"arguments": ["x", "y", "n"]}, "arguments[2]: a number needs a type"),
        ({"arguments": ["x", {"int64": "n"}]}, '"y" is missing, and must be written'),
        ({"arguments": ["x", "y", {"int65": "n"}]}, "arguments[2].int65"),
        ({"alignments": {"w": 4}}, "alignments.w"),
        ({"zeroed": ["x"]}, '"x" is only read'),
        ({"tolerances": {"y": {"rtol": -1}}}, "tolerances.y.rtol"),
        ({"answers": {"y": "cuda.cc"}}, "answers need a file for every input"),
        ({"inputs": {"x": "cuda.cc"}}, "inputs.x: cuda.cc: not a .npy file"),
    ],
    ids=str,
)
def test_a_bad_kernel_file_is_refused_with_the_place(kernsmith, keys, phrase):
    kernel = write_kernel(kernsmith.folder, "sim", **keys)
    arguments = ("run", kernsmith.save(AFFINE), "--kernel", kernel, "--device", "sim")
    kernsmith.refuses(*arguments, saying=[kernel.name, phrase])


def test_files_in_the_wrong_place_are_refused(kernsmith):
    kernel = write_kernel(kernsmith.folder, "cpu")
    program = kernsmith.save(AFFINE)
    kernsmith.refuses("run", "cpu.cc", saying=["this is source", "--kernel"])
    kernsmith.refuses("run", program, "--kernel", "cpu.cc", saying=["this is source"])
    kernsmith.refuses("run", program, "--kernel", program, saying=["this is a descriptor"])
    kernsmith.refuses("run", program, "--kernel", "lost.json", saying=["lost.json: there is no"])
    kernsmith.refuses("run", program, *["--kernel", kernel] * 2, saying=["the same target"])
    with_source = kernsmith.save(AFFINE | {"kernels": [str(kernel)]})
    kernsmith.refuses("run", with_source, saying=['unknown key "kernels"'])


def test_files_past_the_limit_are_refused_unread(kernsmith):
    with (kernsmith.folder / "huge.h").open("w") as huge:
        huge.truncate(1 << 36)
    kernel = write_kernel(kernsmith.folder, "cpu", prelude='#include "huge.h"')
    kernsmith.refuses("run", kernsmith.save(AFFINE), "--kernel", kernel, saying=["64 MiB"])


def test_a_descriptor_may_only_declare_its_results(kernsmith, device):
    declared = AFFINE | {"ops": [], "outputs": [{"name": "y", "dtype": "int32", "shape": ["n"]}]}
    kernel = write_kernel(kernsmith.folder, device, MARKED, guards=["n % 2 == 0"])
    assert run(kernsmith, kernel, 6, device, declared)[0] == 2

    program = kernsmith.save(declared)
    own = ("--kernel", kernel, "--device", device)
    kernsmith.refuses("run", program, *own, "--dim", "n=7", saying=['"n % 2 == 0" is false', "7"])
    for verb in ("run", "tune", "explain", "export"):
        kernsmith.refuses(verb, program, saying=["no op computes 'y'"])


def test_version_1_still_runs_with_the_winner_that_was_tuned_for_it(fresh, source_dir):
    fixture = source_dir / "tests/cli/fixtures/kernel-v1"
    fresh("db", "import", fixture / "winners.json")
    kernel = ("--kernel", fixture / "shift.kernel.json", "--device", "sim")
    report = fresh.json("run", fixture / "shift.json", *kernel, "--check")
    assert (report["tuned"], report["fallback"]) == (1, False)
