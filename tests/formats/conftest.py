"""Compiles layers with the backend's defaults on each test device, and watches what it makes."""

import functools
import os
import sys
from pathlib import Path

import pytest
import torch
from kernsmith.backend import compile_with
from kernsmith.backend.explanation import Explanation
from kernsmith.backend.options import read_options

sys.path.append(str(Path(__file__).parents[2] / "bench/peers"))


class Compiled:
    def __init__(self, function, options, dynamic):
        self.seen = Explanation()
        self.graphs = 0

        def backend(*graph_and_inputs):
            self.graphs += 1
            return compile_with(*graph_and_inputs, options=options, explanation=self.seen)

        self._call = torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic)

    def __call__(self, *arguments):
        return self._call(*arguments)

    def assert_one_kernel_a_graph(self):
        """So no dequantised matrix reaches memory."""
        assert (len(self.seen.kernels), self.seen.fallbacks) == (self.graphs, []), str(self.seen)


@pytest.fixture(scope="session")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "kernels.db"


def compiler_for(device, db):
    options = read_options(None, {"simulate": device == "sim", "db": db})
    return functools.partial(Compiled, options=options, dynamic=None)


# The makers' packages are held to their answers on the CPU, so a GPU has no part here.
@pytest.fixture(
    params=[x for x in ("cpu", "sim") if x in os.environ.get("KERNSMITH_TEST_DEVICES", x)]
)
def compile_layer(request, db):
    return compiler_for(request.param, db)


@pytest.fixture
def compile_for_cpu(db):
    return compiler_for("cpu", db)


@pytest.fixture
def compile_for_sim(db):
    return compiler_for("sim", db)


@pytest.fixture(scope="session")
def quantisers():
    folder = Path(sys.prefix) / "quantisers"
    assert folder.is_dir(), "`make quantisers` installs the libraries that this test needs"
    sys.path.append(str(folder))


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
