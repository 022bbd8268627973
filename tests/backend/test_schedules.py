"""A kernel of each kind, at sizes that end inside a tile. The kit's sanitizer runs these."""

import pytest
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.gpu


def low_bit_layer(x, packed, scale):
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(-2)
    return F.linear(x, ((codes.to(x.dtype) - 8) * scale).flatten(-2))


def low_bit_operands(rows):
    packed = torch.randint(256, (75, 9, 16), dtype=torch.uint8)
    return torch.randn(rows, 288).half(), packed, torch.rand(75, 9, 1).half() / 8


def attend(query, key, value):
    return F.scaled_dot_product_attention(query, key, value)


CASES = {
    "map": (lambda x, i: F.gelu(x[i]), lambda: (torch.randn(9, 1001), torch.randint(9, [13]))),
    "transpose": (lambda x: x.t().contiguous(), lambda: [torch.randn(131, 77)]),
    "row": (lambda x: x.softmax(-1), lambda: [torch.randn(7, 3001)]),
    "column": (lambda x: x.sum(0), lambda: [torch.randn(1003, 35)]),
    "scan": (lambda x: x.cumsum(-1), lambda: [torch.randn(3, 5003)]),
    "gemv": (low_bit_layer, lambda: low_bit_operands(1)),
    "gemm": (low_bit_layer, lambda: low_bit_operands(70)),
    "attention": (attend, lambda: torch.randn(3, 1, 2, 77, 64).half().unbind()),
}


@pytest.mark.parametrize("name", CASES)
def test_it_gives_eagers_result(gpu, name):
    function, operands = CASES[name]
    gpu.check(function, *operands(), close={"rtol": 0.02, "atol": 0.02})
