"""`kernsmith export`, and running its bundles."""

import os
import platform
import resource
import signal

import numpy as np
import pytest


@pytest.fixture
def bare(kernsmith, tmp_path):
    """The options of a command that finds no compiler. It must leave no database."""
    home = tmp_path / "home"
    home.mkdir()
    hidden = ("PATH", "HOME", "XDG_CACHE_HOME", "KERNSMITH_CXX", "KERNSMITH_NVRTC")
    yield {"env": dict.fromkeys(hidden, str(home)) | {"KERNSMITH_DB": str(home / "kernels.db")}}
    assert list(home.iterdir()) == []


def run_bundle(kernsmith, bundle, inputs, outputs, *arguments, **options):
    for name, array in inputs.items():
        np.save(kernsmith.folder / f"{name}.npy", array)
        arguments += ("--input", f"{name}={name}.npy")
    for name in outputs:
        arguments += ("--output", f"{name}={name}-out.npy")
    report = kernsmith.json("run", bundle, *arguments, **options)
    return [np.load(kernsmith.folder / f"{name}-out.npy") for name in outputs], report


def test_a_bundle_dequantises_with_no_compiler_or_database(kernsmith, source_dir, bare, rng):
    descriptor = source_dir / "examples/dequant4.json"
    architectures = ("--arch=sm_80", "--arch=sm_90", "--arch=portable")
    report = kernsmith.json("export", descriptor, *architectures)
    assert [code["arch"] for code in report["architectures"]] == [
        "sm_80",
        "sm_90",
        platform.machine(),
    ]
    assert report["bytes"] == (kernsmith.folder / "dequant4.ksb").stat().st_size

    packed = rng.integers(0, 256, (37, 64), np.uint8)
    scale = rng.random((37, 1)).astype(np.float16)
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(37, 128)
    inputs = {"packed": packed, "scale": scale}
    for device in ("--device=cpu", "--device=sim:sm_86", "--device=sim:sm_120"):
        [weights], report = run_bundle(
            kernsmith, "dequant4.ksb", inputs, ["weights"], device, **bare
        )
        np.testing.assert_array_equal(weights, (codes.astype(np.float16) - 8) * scale)
        assert (report["compiles"], report["cache_hits"]) == (0, 0)
        # The descriptor shows that the compilers are hidden.
        arguments = ("run", descriptor, device, "--dim=groups=1", "--db=other.db")
        kernsmith.refuses(*arguments, saying=["found"], status=1, **bare)

    arguments = ("run", "dequant4.ksb", "--dim=groups=3")
    assert kernsmith.json(*arguments, "--check", "--device=cpu", **bare)["check"] == "passed"
    kernsmith.refuses(*arguments, "--device=sim:sm_75", saying=["no code", "sm_80, sm_90"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its CPU code is for x86")
def test_version_1_runs(kernsmith, source_dir, bare, device, rng):
    bundle = source_dir / "tests/bundle/fixtures/version1.ksb"

    def run(codes, kept, **options):
        inputs = {"codes": codes, "total": np.int64(5), "count": np.array([kept], np.int32)}
        outputs = [] if options else ["y", "total"]
        return run_bundle(
            kernsmith, bundle, inputs, outputs, f"--device={device}", **bare, **options
        )

    for rows, columns, kept in [(0, 2, 1), (4, 32, 16), (7, 10, 3), (9001, 32, 16), (3, 6, 32)]:
        codes = rng.integers(0, 6, (rows, columns), np.int32)
        (y, total), report = run(codes, kept)
        primes = np.array([2, 3, 5, 7, 11, 13])[codes].sum()
        np.testing.assert_array_equal(y, codes[:, ::2][:, :kept] * primes)
        assert total == 5 + primes
        if (rows, device) == (4, "cpu"):
            assert report["tuned"] == 1  # The bundle has a winner for these sizes.

    assert "out of range" in run(np.full((2, 4), 6, np.int32), 1, status=2)[1]["error"]
    assert "columns = 3" in run(np.zeros((2, 3), np.int32), 1, status=2)[1]["error"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's")
def test_the_kinds_of_avx512_are_told_apart(kernsmith, affine):
    kinds = ["avx512", "avx512vnni", "avx512bf16", "amx"]
    descriptor = kernsmith.save(affine)
    report = kernsmith.json("export", descriptor, *(f"--arch={kind}" for kind in kinds))
    assert [code["arch"] for code in report["architectures"]] == kinds
    kernsmith("export", descriptor, "--arch=avx512vnni")
    older = {"KERNSMITH_CPU_ISA": "avx512"}
    kernsmith.refuses("run", "program.ksb", "--device=cpu", saying=["no code"], env=older)


def test_winners_go_where_they_belong(fresh, affine):
    descriptor = fresh.save(affine)
    fresh("tune", descriptor, "--device=sim", "--budget=100ms")

    def export(*arguments):
        report = fresh.json("export", descriptor, *arguments)
        return {code["arch"]: code["tuned"] for code in report["architectures"]}

    assert export("--arch=sim", "--arch=sm_80", "--device=sim") == {"sim:sm_80": 1, "sm_80": 0}
    assert fresh.json("run", "program.ksb", "--device=sim", "--check")["tuned"] == 1
    assert fresh.json("run", "program.ksb", "--device=sim:sm_86", "--check")["tuned"] == 0

    # As if another machine had measured them.
    tuning = fresh("db", "export").stdout
    model = "Kernsmith simulator sm_80"
    measured = tuning.replace(model, "Some GPU").replace('"estimated": true', '"estimated": false')
    fresh("db", "import", "-", input=measured)
    assert export("--arch=sm_80=Some GPU") == {"sm_80": 1}
    fresh.refuses("export", descriptor, f"--arch=sm_80={model}", saying=["some of: Some GPU"])


def test_bad_arguments_are_refused(kernsmith, affine):
    descriptor = kernsmith.save(affine)
    kernsmith.refuses("export", descriptor, "--arch=sm_9", saying=["--arch sm_9", "sm_75 or later"])
    kernsmith.refuses("export", descriptor, "--arch=sm_80", "--arch=sm_80", saying=["twice"])
    kernsmith.refuses("export", descriptor, "--arch=sm_81", saying=["cannot compile for sm_81"])
    kernsmith.refuses("export", descriptor, f"--output={descriptor}", saying=["itself"])
    assert os.listdir(kernsmith.folder) == [descriptor]


def test_a_failed_write_keeps_the_old_bundle(kernsmith, affine):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    arguments = ("export", kernsmith.save(affine), "--device=cpu")
    kernsmith(*arguments)
    (kernsmith.folder / "program.ksb").write_bytes(b"old")
    kernsmith.refuses(*arguments, saying=["cannot write"], status=1, preexec_fn=fill_the_disk)
    assert (kernsmith.folder / "program.ksb").read_bytes() == b"old"
    assert sorted(os.listdir(kernsmith.folder)) == ["program.json", "program.ksb"]


def test_errors_name_the_file(kernsmith, source_dir):
    whole = (source_dir / "tests/bundle/fixtures/version1.ksb").read_bytes()
    (kernsmith.folder / "cut").write_bytes(whole[:-1])
    kernsmith.refuses("run", "cut", saying=["cut: the bundle is truncated"])
    kernsmith.refuses("emit", "cut", saying=["cut: this is a bundle"])
    (kernsmith.folder / "other.ksb").write_bytes(b"PK\3\4")
    kernsmith.refuses("run", "other.ksb", saying=["other.ksb: this is not a bundle"])
    kernsmith.refuses("run", "missing.ksb", saying=["missing.ksb: there is no such"])

    with open(kernsmith.folder / "huge.ksb", "wb") as huge:  # It is sparse.
        huge.write(whole[:16] + (1 << 36).to_bytes(8, "little"))
        huge.truncate(1 << 36)
    kernsmith.refuses("run", "huge.ksb", saying=["limit of 1024 MiB"])
    (kernsmith.folder / "huge.ksb").unlink()


@pytest.mark.slow
@pytest.mark.parametrize("op", ["softmax", "cumsum", "transpose", "linear", "attention"])
def test_every_kind_of_kernel_survives_export(kernsmith, bare, device, op):
    call = {
        "softmax": {"in": ["x"], "dim": 0},
        "cumsum": {"in": ["x"], "dim": 1},
        "transpose": {"in": ["x"], "dim0": 0, "dim1": 1},
        "linear": {"in": ["x", "w"]},
        "attention": {"op": "scaled_dot_product_attention", "in": ["x", "w", "w"]},
    }[op]
    descriptor = {
        "dims": {"n": {"min": 1, "opt": 64, "max": 512}},
        "inputs": [
            {"name": "x", "dtype": "float16", "shape": ["n", 64]},
            {"name": "w", "dtype": "float16", "shape": [128, 64]},
        ],
        "ops": [{"out": "y", "op": op} | call],
        "outputs": ["y"],
    }
    kernsmith("export", kernsmith.save(descriptor), f"--device={device}")
    for n in (1, 64, 131):
        arguments = ("run", "program.ksb", f"--device={device}", f"--dim=n={n}", "--check")
        assert kernsmith.json(*arguments, **bare)["check"] == "passed"
