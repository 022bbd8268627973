"""The least time in which this machine's threads read a model's worth of bytes."""

import ctypes
import functools
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

LINE_BYTES = 64
STREAMS = 4, 8, 16


@functools.cache
def _library() -> ctypes.CDLL:
    """PyTorch's sums and products read more slowly than a good decoding kernel."""
    source = Path(__file__).with_name("plain_read.cpp")
    with tempfile.NamedTemporaryFile(suffix=".so") as built:
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, source, "-o", built.name], check=True)
        library = ctypes.CDLL(built.name)
    library.plain_read.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t
    library.plain_read.restype = ctypes.c_uint64
    return library


def plain_read(size: int) -> Callable[[], float]:
    read, lines = _library().plain_read, size // LINE_BYTES // max(STREAMS) * max(STREAMS)
    words = torch.ones(lines, LINE_BYTES // 8, dtype=torch.int64)

    def seconds(streams: int) -> float:
        start = time.perf_counter()
        total = read(words.data_ptr(), lines, streams)
        elapsed = time.perf_counter() - start
        assert total == words.numel()
        return elapsed

    return lambda: min(map(seconds, STREAMS))
