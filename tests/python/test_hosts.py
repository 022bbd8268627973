"""Large kernels in hosts that have no C++ runtime for all to see, as PyTorch's has."""

import json
import subprocess
from pathlib import Path

import pytest
from descriptors import descriptor, op, tensor


def large(name, **attributes):
    return descriptor([tensor("x", [4096, 4096])], [op(name, "y", "x", **attributes)], ["y"], ())


def test_from_numpy_alone(python):
    script = f"""
        import sys, kernsmith, numpy as np
        x = np.tile(np.linspace(-1, 1, 4096, dtype=np.float32), (4096, 1))
        row = x[0].astype(np.float64)
        for program, expected in (
            ({large("softmax", dim=-1)}, np.exp(row) / np.exp(row).sum()),
            ({large("silu")}, row / (1 + np.exp(-row))),
            ({large("cumsum", dim=-1)}, row.cumsum()),
        ):
            y = kernsmith.compile(program, device="cpu")(x)
            slack = 1e-3 * abs(expected).mean()
            np.testing.assert_allclose(y[::1365], [expected] * 4, rtol=0, atol=slack)
        print("torch" in sys.modules)
    """
    assert python(script) == "False"


@pytest.fixture(scope="module")
def c_host(source_dir, build_dir, tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "host"
    source, include = source_dir / "tests/python/plugin_host.c", source_dir / "api/include"
    subprocess.run(["cc", source, f"-I{include}", "-ldl", "-o", program], check=True)

    def run(*arguments):
        command = [program, build_dir / "lib/libkernsmith.so", *arguments]
        return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    return run


def test_from_c(c_host):
    assert c_host("compile", json.dumps(large("exp"))) == pytest.approx(2.718282)


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="the bundle's is AVX2")
def test_a_released_bundle_that_needs_the_cxx_runtime(c_host, source_dir):
    bundle = source_dir / "tests/bundle/fixtures/exp-with-exceptions.ksb"
    assert b"__gxx_personality_v0" in bundle.read_bytes()
    assert c_host("load", bundle) == pytest.approx(2.718282)
