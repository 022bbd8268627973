"""The package as users install it, away from the checkout. These tests need a package index."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# At the depth of the checkout's own build folder, every compile is one that ccache has seen.
LIKE_THE_CHECKOUT = "--config-settings=build-dir=build-wheel"
RUNTIMES = r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so\.\d+|ld-linux.*"


@pytest.fixture(scope="module")
def run(build_dir, tmp_path_factory):
    """Runs a command that knows nothing of the checkout or of any CUDA toolkit."""
    folder = tmp_path_factory.mktemp("elsewhere")
    hints = ("KERNSMITH", "PYTHON", "CUDA", "CONDA_PREFIX", "VIRTUAL_ENV", "LD_LIBRARY_PATH")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hints)}
    cache = (build_dir / "CMakeCache.txt").read_text()
    # ccache tells c++ from g++, which scikit-build-core would choose.
    env["CXX"] = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", cache, re.MULTILINE)[1]
    env["KERNSMITH_DB"] = str(folder / "kernels.db")

    def run(*command, status=0):
        result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout if status == 0 else result.stderr

    return run


@pytest.fixture(scope="module")
def repository(source_dir, tmp_path_factory, run):
    """The working tree, committed."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "-C", source_dir, "ls-files", "-z", "-c", "-o", "--exclude-standard")
    for name in listed.split("\0"):
        if (source_dir / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source_dir / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Test")
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("wheel")
    options = ("--no-build-isolation", LIKE_THE_CHECKOUT, "--wheel-dir", folder)
    run(sys.executable, "-m", "pip", "wheel", *options, repository)
    [wheel] = folder.iterdir()
    return wheel


class Environment:
    def __init__(self, folder, run):
        self.folder, self._run = folder, run
        run(sys.executable, "-m", "venv", "--without-pip", folder)

    def install(self, *arguments):
        pip = (sys.executable, "-m", "pip", "--python", self.folder / "bin/python")
        self._run(*pip, "install", "--no-compile", *arguments)

    def command(self, name, *arguments, **options):
        return self._run(self.folder / "bin" / name, *arguments, **options)

    def python(self, script):
        return self.command("python", "-c", textwrap.dedent(script)).strip()

    def check_everything_is_there(self, example):
        script = f"""
            import importlib.metadata, kernsmith
            [backend] = importlib.metadata.entry_points(group="torch_dynamo_backends")
            example = {str(example)!r}
            [kernel] = kernsmith.tune(example, device="cpu", dims={{"batch": 1}}, budget=0.2)
            print(backend.name, backend.value, kernel.seconds > 0)
            print(kernsmith.__version__ == importlib.metadata.version("kernsmith"))
        """
        assert self.python(script) == "kernsmith kernsmith.backend:compile_graph True\nTrue"
        self.command("kernsmith", "run", example, "--device=cpu", "--dim=batch=1", "--check")
        assert "nowhere.json" in self.command("kernsmith", "run", "nowhere.json", status=2)
        assert "kernsmithd" in self.command("kernsmithd", "--help")
        simulator = json.loads(self.command("kernsmith", "doctor", "--json"))["simulator"]
        assert Path(simulator).is_relative_to(self.folder)


@pytest.fixture
def environment(tmp_path, run):
    return Environment(tmp_path / "venv", run)


@pytest.fixture
def example(source_dir, tmp_path):
    return shutil.copy(source_dir / "examples/crop.json", tmp_path)


def test_a_wheel_needs_only_the_c_and_cpp_runtimes(wheel, tmp_path, run):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    files = {path.name: path for path in (tmp_path / "kernsmith").iterdir() if path.is_file()}
    binaries = {name for name, path in files.items() if path.read_bytes().startswith(b"\x7fELF")}
    assert {"kernsmith", "kernsmithd", "kernsmith-worker", "libkernsmith-sim.so"} < binaries
    assert "libkernsmith.so.0" in binaries
    assert {"py.typed", "_core.pyi"} < files.keys()
    for name in binaries:
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", files[name]))
        assert "libc.so.6" in needed
        assert [library for library in needed if not re.fullmatch(RUNTIMES, library)] == []


def test_a_wheel_is_on_the_stable_abi_where_nanobind_allows(wheel):
    is_stable = sys.version_info >= (3, 12) and not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert ("-cp312-abi3-" in wheel.name) == is_stable
    with zipfile.ZipFile(wheel) as archive:
        assert ("kernsmith/_core.abi3.so" in archive.namelist()) == is_stable


def test_a_wheel_builds_the_examples(wheel, environment, tmp_path, run):
    environment.install(wheel)
    prefix, cmake, pkgconfig = (
        Path(environment.command("kernsmith-config", option).strip())
        for option in ("--prefix", "--cmakedir", "--pkgconfigdir")
    )
    assert prefix.is_relative_to(environment.folder)

    query = ("pkg-config", "--cflags", "--libs", "kernsmith")
    flags = shlex.split(run("env", f"PKG_CONFIG_PATH={pkgconfig}", *query))
    run("cc", prefix / "examples/dequantize.c", *flags, "-o", tmp_path / "from_c")

    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(engine CXX)
        find_package(kernsmith 0.1 REQUIRED)
        add_executable(from_cpp "{prefix}/examples/dequantize.cpp")
        target_link_libraries(from_cpp PRIVATE kernsmith::kernsmith)
    """)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "other", f"-Dkernsmith_DIR={cmake}")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")

    weights = [*range(-8, 0), *(code / 2 for code in range(8))]
    for program in ("from_c", "build/from_cpp"):
        output = run(tmp_path / program, "cpu")
        assert list(map(float, output.splitlines()[0].split())) == weights


@pytest.mark.parametrize("major", [12, 13])
def test_an_extra_gives_nvrtc(wheel, environment, example, major):
    environment.install(f"{wheel}[cu{major}]", "numpy")
    script = f"""
        import kernsmith, numpy as np
        images = np.random.default_rng(0).integers(0, 256, (2, 256, 256), np.uint8)
        crop = kernsmith.compile({str(example)!r}, device="sim:sm_90")
        assert np.array_equal(crop(images, (5, 33)), images[:, :5, :33] / np.float32(255))
        print(*{{line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc.so" in line}})
    """
    nvrtc = Path(environment.python(script))
    assert nvrtc.is_relative_to(environment.folder)
    assert nvrtc.name == f"libnvrtc.so.{major}"
    environment.command("kernsmith", "run", example, "--device=sim", "--dim=batch=1", "--check")
    assert str(nvrtc) in environment.command("kernsmith", "doctor", "--json")


def test_a_wheel_is_whole(wheel, environment, example):
    environment.install(wheel)
    environment.check_everything_is_there(example)


def test_a_folder_installs(repository, environment, example):
    # This build borrows the tests' nanobind, whose path ccache knows. The next is isolated.
    packages = Path(environment.python("import sysconfig; print(sysconfig.get_path('purelib'))"))
    borrowed = packages / "borrowed.pth"
    borrowed.write_text(str(Path(pytest.__file__).parent.parent))
    environment.install("--no-build-isolation", LIKE_THE_CHECKOUT, repository)
    borrowed.unlink()
    environment.check_everything_is_there(example)


def test_a_git_url_installs(repository, environment, example):
    environment.install(LIKE_THE_CHECKOUT, f"git+{repository.as_uri()}")
    environment.check_everything_is_there(example)


def test_missing_libraries_are_named_together(repository, tmp_path, run):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "SQLite3")]
    message = run("cmake", "-S", repository, "-B", tmp_path, *hidden, status=1)
    assert "apt-get install libfmt-dev libsqlite3-dev" in message
