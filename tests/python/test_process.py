"""The package among threads, signals, forks and other libraries."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import kernsmith
import numpy as np
import pytest
from descriptors import subtract
from numpy.testing import assert_array_equal


def test_importing_it_imports_no_array_library(python):
    script = """
        import sys, importlib.metadata, kernsmith
        print({"numpy", "torch", "cupy"} & set(sys.modules))
        print(*(e.value for e in importlib.metadata.entry_points(name="kernsmith",
                                                                 group="torch_dynamo_backends")))
    """
    assert python(script) == "set()\nkernsmith.backend:compile_graph"


def test_only_the_api_has_public_names():
    names = {name for name in vars(kernsmith) if not name.startswith("_")}
    assert names - {"backend", "fleet"} == set(kernsmith.__all__) - {"__version__"}


def test_stats_count_every_program(tmp_path, device):
    before = kernsmith.stats()
    x = np.ones((2, 2), np.float32)
    first = kernsmith.compile(subtract(), device=device, db=tmp_path / "new.db")
    first(x, x)
    binaries = first.stats()["compiles"]
    assert binaries > 0
    del first
    second = kernsmith.compile(subtract(), device=device, db=tmp_path / "new.db")
    second(x, x)
    second(x[:0], x[:0])
    assert {key: value - before[key] for key, value in kernsmith.stats().items()} == {
        "kernels": 2,
        "compiles": binaries,
        "cache_hits": binaries,
        "tuned": 0,
        "launches": 2,
    }


def test_threads_share_a_program(device):
    program = kernsmith.compile(subtract(), device=device)

    def work(seed):
        rng = np.random.default_rng(seed)
        for n in range(1, 60):
            a, b = rng.random((2, seed + 1, n), np.float32)
            assert_array_equal(program(a.T, b.T), (a - b).T)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def lets_others_run(action):
    """Threads are kept from switching unless the GIL is given up."""
    ticks, done = [0], threading.Event()

    def tick():
        while not done.wait(0.0001):
            ticks[0] += 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread = threading.Thread(target=tick)
    thread.start()
    try:
        deadline = time.monotonic() + 60
        before = ticks[0]
        while ticks[0] == before and time.monotonic() < deadline:
            action()
        return ticks[0] > before
    finally:
        sys.setswitchinterval(interval)
        done.set()
        thread.join()


def test_calls_and_compiles_release_the_gil():
    program = kernsmith.compile(subtract(), device="cpu")
    x, out = np.ones((2, 512, 512), np.float32)
    assert lets_others_run(lambda: program(x, x, out=out))
    assert lets_others_run(lambda: kernsmith.compile(subtract(), device="cpu"))


def test_a_daemon_thread_may_be_in_a_call_at_exit(python):
    script = """
        import threading, time, descriptors, kernsmith, numpy as np
        program = kernsmith.compile(descriptors.subtract(), device="cpu")
        x, running = np.ones((64, 64), np.float32), threading.Semaphore(0)
        class Endless:
            def __dlpack__(self): ...
            def __dlpack_device__(self):
                while True:
                    time.sleep(0.001)
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        def work(array):
            running.release()
            while True:
                program(array, x)
        descriptors.slow_exit = SlowExit()
        for array in (x, x, x, Endless()):
            threading.Thread(target=work, args=[array], daemon=True).start()
            running.acquire()
        print("done")
    """
    assert python(script) == "done"


def test_a_forked_child_calls_and_compiles(python):
    script = """
        import multiprocessing, warnings, descriptors, kernsmith, numpy as np
        warnings.simplefilter("ignore", DeprecationWarning)
        program = kernsmith.compile(descriptors.subtract(), device="cpu")
        x = np.ones((2048, 2048), np.float32)
        def work(k):
            new = kernsmith.compile(descriptors.subtract("p", "q"), device="cpu")
            return float(new(program(k * x, x), x).mean())
        work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, [3, 4]))
    """
    assert python(script) == "[1.0, 2.0]"


@pytest.mark.parametrize("torch_first", [False, True])
def test_threads_are_shared_with_torch(python, torch_first):
    script = f"""
        import os, descriptors, kernsmith, numpy as np
        os.environ["OMP_NUM_THREADS"] = "3"
        os.environ["MKL_DYNAMIC"] = "false"
        if {torch_first}:
            import torch
        program = kernsmith.compile(descriptors.subtract(), device="cpu", frozen=True)
        x = np.ones((2048, 2048), np.float32)
        threads = lambda: set(os.listdir("/proc/self/task"))
        alone = threads()
        program(x, x)
        ours = threads() - alone
        import torch
        imported = threads()
        torch.from_numpy(x).exp()
        runtimes = {{line.split()[-1] for line in open("/proc/self/maps") if "omp.so" in line}}
        print(len(ours), len(threads() - imported), len(runtimes))
    """
    assert python(script) == "2 0 1"


def test_it_works_with_no_openmp_runtime(python, tmp_path, monkeypatch):
    for name in ("libgomp.so.1", "libomp.so.5", "libomp.so"):
        (tmp_path / name).touch()  # The loader gives up at a file that is no library.
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    script = """
        import descriptors, kernsmith, numpy as np
        a, b = np.random.default_rng(0).random((2, 2048, 2048), np.float32)
        y = kernsmith.compile(descriptors.subtract(), device="cpu")(a, b)
        print(np.array_equal(y, a - b), "omp.so" in open("/proc/self/maps").read())
    """
    assert python(script) == "True False"
