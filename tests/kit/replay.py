"""Runs what record.py has left in the GPU kit, on the kit's device."""

import os
from pathlib import Path

import kernsmith
import pytest
import torch

DEVICE = os.environ["KERNSMITH_TEST_DEVICES"]
RECORDINGS = sorted(Path(os.environ["KERNSMITH_BUILD_DIR"], "recordings").iterdir())


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_each_call_gives_what_was_recorded(path):
    place = DEVICE if DEVICE.startswith("cuda") else "cpu"
    descriptor, constants, calls, tolerance = torch.load(path, map_location=place)
    program = kernsmith.compile(descriptor.encode(), constants=constants, device=DEVICE)
    inputs, dims, _ = calls[0]
    # The other inputs are a model's cache, which each call updates.
    state = {
        name: torch.zeros(shape, dtype=getattr(torch, str(dtype)), device=place)
        for name, (shape, dtype) in program.input_layouts(dims).items()
        if name not in inputs
    }
    for inputs, dims, expected in calls:
        result = program(inputs | state, dims=dims)
        assert result.shape == expected.shape
        assert (result - expected).norm() < tolerance * expected.norm(), dims
