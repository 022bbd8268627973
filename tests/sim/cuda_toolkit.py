"""Compiles CUDA C++ that needs the toolkit's headers, with NVRTC or nvcc."""

import ctypes
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

ROOTS = (
    Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")),
    Path(sysconfig.get_path("purelib")) / "nvidia/cu13",
)


def find(pattern):
    """The first match below a toolkit that has CUB, and its include flags. Skips without one."""
    for root in ROOTS:
        folders = [root / "include", root / "include/cccl"]
        if any((folder / "cub").is_dir() for folder in folders):
            for path in root.glob(pattern):
                return path, [f"-I{folder}" for folder in folders]
    pytest.skip(f"no CUDA toolkit with headers and {pattern}: set CUDA_HOME")


def nvcc(source, sm, *options):
    program, _ = find("bin/nvcc")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.cu"
        path.write_text(source)
        command = [program, "-ptx", "-std=c++17", f"-arch=sm_{sm}", *options, path]
        subprocess.run(command, cwd=folder, check=True)
        return path.with_suffix(".ptx").read_text()


def nvrtc(source, sm, *options):
    path, includes = find("lib*/libnvrtc.so.1?")
    ctypes.CDLL(str(next(path.parent.glob("libnvrtc-builtins.so.*"))))
    library = ctypes.CDLL(str(path))
    flags = [flag.encode() for flag in (f"-arch=compute_{sm}", *includes, *options)]
    program = ctypes.c_void_p()
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)

    def fetch(product):
        size = ctypes.c_size_t()
        getattr(library, f"nvrtcGet{product}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{product}")(program, text)
        return text.value.decode()

    status = library.nvrtcCompileProgram(
        program, len(flags), (ctypes.c_char_p * len(flags))(*flags)
    )
    assert status == 0, fetch("ProgramLog")
    ptx = fetch("PTX")
    library.nvrtcDestroyProgram(ctypes.byref(program))
    return ptx
