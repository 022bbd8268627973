"""What every pytest file shares."""

import os
import sys
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).resolve().parent.parent
BUILD_DIR = Path(os.environ.get("KERNSMITH_BUILD_DIR", SOURCE_DIR / "build")).resolve()

# The tests, and the processes that they start, import the package that was built here.
PACKAGE_DIR = str(BUILD_DIR / "python")
sys.path.insert(0, PACKAGE_DIR)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE_DIR, os.getenv("PYTHONPATH")]))

GPUS = [name for name in os.getenv("KERNSMITH_TEST_DEVICES", "").split(",") if "cuda" in name]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not GPUS:
        pytest.skip("KERNSMITH_TEST_DEVICES names no real GPU")


@pytest.fixture(scope="session")
def gpu_name():
    return GPUS[0]


@pytest.fixture(scope="session")
def source_dir():
    return SOURCE_DIR


@pytest.fixture(scope="session")
def build_dir():
    """The folder that holds bin/, lib/ and python/. CTest names it; by hand it is build/."""
    return BUILD_DIR
