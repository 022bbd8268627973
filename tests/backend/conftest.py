"""Compiles functions on each test device, and holds them against eager PyTorch."""

import contextlib
import functools
import os

import kernsmith
import pytest
import torch
from kernsmith.backend import compile_with
from kernsmith.backend.explanation import Explanation
from kernsmith.backend.options import read_options
from torch.utils._pytree import tree_flatten, tree_map_only


class Backend:
    def __init__(self, device, db):
        self.device = device
        self.options = {"simulate": device.startswith("sim"), "db": db, "fallback": False}

    def compile(self, function, dynamic=False, **options):
        options = self.options | options
        return torch.compile(
            function, backend="kernsmith", fullgraph=True, dynamic=dynamic, options=options
        )

    def compile_watched(self, function, dynamic=False):
        """Also gives an explanation, which grows as graphs are compiled."""
        seen = Explanation()
        options = read_options(None, self.options | {"fallback": True})
        watched = functools.partial(compile_with, options=options, explanation=seen)
        return torch.compile(function, backend=watched, fullgraph=True, dynamic=dynamic), seen

    def check(self, function, *arguments, compiled=None, close=None, **options):
        """Results, their strides and types, and updated arguments must all be eager's."""
        ours, eagers = (tree_map_only(torch.Tensor, same_view, arguments) for _ in range(2))
        got = (compiled or self.compile(function, **options))(*ours)
        assert_same((got, ours), (function(*eagers), eagers), **(close or {}))
        return got

    def explain(self, function, *arguments, **options):
        return kernsmith.explain(function, *arguments, options=self.options | options)


def same_view(tensor):
    """A copy with the same strides and offset."""
    memory = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())


def assert_same(got, expected, **close):
    (got, our_structure), (expected, structure) = tree_flatten(got), tree_flatten(expected)
    assert our_structure == structure
    for ours, eagers in zip(got, expected, strict=True):
        assert type(ours) is type(eagers)
        torch.testing.assert_close(ours, eagers, equal_nan=True, **close)
        if isinstance(eagers, torch.Tensor) and eagers.numel() > 0:
            moving = [axis for axis, size in enumerate(eagers.shape) if size > 1]
            assert [ours.stride(i) for i in moving] == [eagers.stride(i) for i in moving]


@pytest.fixture(scope="session")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "kernels.db"


@pytest.fixture(params=os.environ.get("KERNSMITH_TEST_DEVICES", "cpu,sim").split(","))
def backend(request, db):
    on_gpu = request.param.startswith("cuda")
    with torch.device(request.param) if on_gpu else contextlib.nullcontext():
        yield Backend(request.param, db)


@pytest.fixture
def gpu(db, gpu_name):
    with torch.device(gpu_name), torch.cuda.device(torch.device(gpu_name).index or 0):
        yield Backend(gpu_name, db)


@pytest.fixture
def cpu(db):
    """For what happens before a device matters."""
    return Backend("cpu", db)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
