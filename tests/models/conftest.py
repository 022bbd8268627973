"""Loads models on each test device."""

import functools
import os

import kernsmith
import pytest
import torch


@pytest.fixture(scope="session", params=os.getenv("KERNSMITH_TEST_DEVICES", "cpu,sim").split(","))
def device(request):
    return request.param


@pytest.fixture(scope="session")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "kernels.db"


@pytest.fixture(scope="session")
def load(db):
    return functools.partial(kernsmith.from_pretrained, device="cpu", dtype=torch.float32, db=db)
