"""The examples, built outside the checkout against an installed package that has been moved."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

STRICT = ("-Wall", "-Wextra", "-pedantic-errors")
COMPILERS = {"c": ("cc", "-std=c99", *STRICT, "-Werror"), "cpp": ("c++", "-std=c++20", *STRICT)}
CPP_NAMES = {"Buffer", "Builder", "Program", "Value", "set_log_callback", "tune", "version"}


def run(*command, env=None, status=0):
    done = subprocess.run(
        list(map(str, command)), env=os.environ | (env or {}), capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


class Package:
    def __init__(self, prefix):
        self.prefix = prefix
        self.command = prefix / "bin/kernsmith"
        self.examples = prefix / "share/doc/kernsmith/examples"
        [self.library] = prefix.rglob("libkernsmith.so")

    def build_with_pkg_config(self, language, folder):
        env = {"PKG_CONFIG_PATH": str(self.library.parent / "pkgconfig")}
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "kernsmith", env=env))
        source = shutil.copy(self.examples / f"dequantize.{language}", folder)
        rpath = f"-Wl,-rpath,{self.library.parent}"
        run(*COMPILERS[language], source, *flags, rpath, "-o", folder / "example")
        return folder / "example"

    def build_with_cmake(self, language, folder):
        shutil.copy(self.examples / f"dequantize.{language}", folder)
        (folder / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.22)
            project(engine {"C" if language == "c" else "CXX"})
            find_package(kernsmith 0.1 REQUIRED)
            add_executable(example dequantize.{language})
            target_link_libraries(example PRIVATE kernsmith::kernsmith)
        """)
        run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run("cmake", "--build", folder / "build")
        return folder / "build/example"


@pytest.fixture(scope="module", autouse=True)
def private_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNSMITH_DB", str(tmp_path_factory.mktemp("db") / "kernels.db"))
        patch.delenv("KERNSMITH_SIM", raising=False)
        yield


@pytest.fixture(scope="module")
def installed(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build_dir, "--prefix", folder / "first")
    return Package((folder / "first").rename(folder / "moved"))


@pytest.fixture(scope="module")
def unpacked(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", folder)
    [archive] = folder.glob("kernsmith-*.tar.gz")
    run("tar", "-xf", archive, "-C", folder)
    return Package(folder / archive.name.removesuffix(".tar.gz"))


@pytest.fixture(scope="module")
def bundle(installed, tmp_path_factory):
    """Of the examples' program: the C one holds its descriptor as string literals."""
    folder = tmp_path_factory.mktemp("bundle")
    source = (installed.examples / "dequantize.c").read_text()
    literals = re.findall(r'^ +(".*");?$', source, re.M)
    (folder / "program.json").write_text("".join(map(json.loads, literals)))
    options = ("--arch=cpu", "--arch=sm_80", "--output", folder / "program.ksb")
    run(installed.command, "export", folder / "program.json", *options)
    return folder / "program.ksb"


def check_example(program, bundle, folder):
    packed = np.frombuffer(bytes.fromhex("10325476 98badcfe"), np.uint8).reshape(2, 4)
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(2, 8)
    weights = ((codes - 8.0) * [[1.0], [0.5]]).ravel().tolist()

    home = folder / "home"
    home.mkdir()
    hidden = ("PATH", "HOME", "XDG_CACHE_HOME", "KERNSMITH_CXX", "KERNSMITH_NVRTC")
    bare = dict.fromkeys(hidden, str(home)) | {"KERNSMITH_DB": str(home / "kernels.db")}
    for device in ("cpu", "sim"):
        for output in (run(program, device), run(program, device, bundle, env=bare)):
            assert list(map(float, output.splitlines()[0].split())) == weights
    assert list(home.iterdir()) == []
    for device in ("cpu", "sim"):
        assert "found" in run(program, device, env=bare, status=1)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("language", ["c", slow("cpp")])
def test_pkg_config(installed, bundle, tmp_path, language):
    check_example(installed.build_with_pkg_config(language, tmp_path), bundle, tmp_path)


@pytest.mark.parametrize("language", ["c", slow("cpp")])
def test_find_package(installed, bundle, tmp_path, language):
    check_example(installed.build_with_cmake(language, tmp_path), bundle, tmp_path)


@pytest.mark.slow
def test_the_archive(unpacked, bundle, tmp_path):
    for language, build in (
        ("c", unpacked.build_with_pkg_config),
        ("cpp", unpacked.build_with_cmake),
    ):
        folder = tmp_path / language
        folder.mkdir()
        check_example(build(language, folder), bundle, folder)
    check_parts(unpacked)


def check_parts(package):
    doctor = json.loads(run(package.command, "doctor", "--json", "--device=sim"))
    assert Path(doctor["simulator"]).is_relative_to(package.prefix)
    tune = ("tune", package.examples / "crop.json", "--dim=batch=1", "--dim=height=2", "--json")
    report = json.loads(run(package.command, *tune, "--device=sim", "--budget=100ms"))
    assert report["programs"][0]["kernels"][0]["best"]["seconds"] > 0
    assert "kernsmithd" in run(package.prefix / "bin/kernsmithd", "--help")


def test_the_programs_find_each_other(installed):
    check_parts(installed)


def test_only_the_api_is_exported(installed):
    symbols = [
        line[17:] for line in run("nm", "-DC", "--defined-only", installed.library).split("\n")
    ]
    header = (installed.prefix / "include/kernsmith/c_api.h").read_text()
    c_symbols = {f"T {name}" for name in re.findall(r"(kernsmith_\w+)\(", header)}
    assert c_symbols <= set(symbols)
    others = set(symbols) - c_symbols - {""}
    assert {re.sub(r"T kernsmith::v2::(\w+).*", r"\1", symbol) for symbol in others} == CPP_NAMES
    assert not any(re.search(r"\b(ks|fmt|nlohmann)::", symbol) for symbol in others)
    assert "[libkernsmith.so.0]" in run("readelf", "--dynamic", installed.library)


def test_the_headers_need_only_the_standard_library(installed):
    headers = sorted((installed.prefix / "include").rglob("*.h"))
    assert [header.name for header in headers] == ["builder.h", "c_api.h", "kernsmith.h"]
    for header in headers:
        for name in re.findall(r"#include (.*)", header.read_text()):
            assert re.fullmatch(r"<([a-z_]+|std\w+\.h|kernsmith/\w+\.h)>", name)
