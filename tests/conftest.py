"""What every pytest file shares."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def source_dir():
    return Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build_dir(source_dir):
    """The folder that holds bin/ and lib/. CTest names it; by hand it is build/."""
    return Path(os.environ.get("KERNSMITH_BUILD_DIR", source_dir / "build")).resolve()
