"""The microscaling dtypes in PyTorch's hands."""

import pytest
import torch
import torch.nn.functional as F
from accuracy import assert_is_linear
from formats.format import random_bytes
from kernsmith.models.checkpoints.unpacking import E2M1, fields

PAIRS, POWERS = torch.float4_e2m1fn_x2, torch.float8_e8m0fnu


def test_mxfp4_in_its_own_dtypes(compile_layer):
    def dequantize(pairs, scale):
        levels = torch.tensor(E2M1)[fields(pairs.view(torch.uint8), 4).flatten(-2).int()]
        return (levels * scale.float()).flatten(1)

    stored = random_bytes(5, 3, 16).view(PAIRS), (torch.rand(5, 3, 1) * 8).to(POWERS)
    layer = compile_layer(lambda x, *stored: F.linear(x, dequantize(*stored)))
    assert_is_linear(layer, stored, dequantize(*stored), torch.float32, rows=[1])
    layer.assert_one_kernel_a_graph()


@pytest.mark.slow
def test_pairs_move_in_our_kernels_and_are_compared_by_pytorch(compile_layer):
    def function(pairs):
        moved = torch.cat([pairs.T, torch.zeros(2, 3, dtype=PAIRS)])
        return moved, moved == moved[0]

    pairs, compiled = random_bytes(3, 5).view(PAIRS), compile_layer(function)
    for ours, eagers in zip(compiled(pairs), function(pairs), strict=True):
        assert ours.dtype == eagers.dtype
        assert torch.equal(ours.view(torch.uint8), eagers.view(torch.uint8))
    assert [each.op for each in compiled.seen.fallbacks] == ["aten.eq.Tensor"]
