"""Codes that stand for small floats, or for the entries of a table."""

from functools import partial

import torch
from kernsmith.models.checkpoints.quantized import mxfp4
from kernsmith.models.checkpoints.quantized.bitsandbytes import dequantize_4bit
from kernsmith.models.checkpoints.quantized.compressed_tensors import dequantize_fp4
from kernsmith.models.checkpoints.unpacking import scaled
from torch import Tensor

from formats.format import Format, Stored, random_bytes, random_scales

BLOCK, NESTED_BLOCK = 64, 256  # bitsandbytes': weights under a scale, and scales under a scale.
TILE = 128


def normal_float_levels() -> Tensor:
    """QLoRA's: evenly spaced quantiles of a normal distribution, 7 below zero and 8 above."""
    last = 1 - (1 / 30 + 1 / 32) / 2
    below, above = (torch.special.ndtri(torch.linspace(0.5, last, count)) for count in (8, 9))
    levels: Tensor = torch.cat([-below[1:].flip(0), above]) / above[-1]
    return levels


def fp4_levels() -> Tensor:
    """bitsandbytes' own, which are not E2M1's."""
    magnitudes = torch.tensor([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
    return torch.cat([magnitudes, -magnitudes])


def bitsandbytes(name: str, *, is_normal: bool) -> Format:
    def make(n: int, k: int) -> Stored:
        levels, blocks = normal_float_levels() if is_normal else fp4_levels(), n * k // BLOCK
        nested_absmax = random_scales(-(-blocks // NESTED_BLOCK), dtype=torch.float32)
        nested = torch.linspace(-1, 1, 256) ** 3, nested_absmax, torch.tensor(0.05)
        return random_bytes(n * k // 2, 1), levels, random_bytes(blocks), *nested

    return Format(
        name, partial(dequantize_4bit, block=BLOCK, nested_block=NESTED_BLOCK), make, BLOCK
    )


def make_block_float8(n: int, k: int) -> Stored:
    scale = random_scales(-(-n // TILE), -(-k // TILE), dtype=torch.float32)
    return (torch.randn(n, k) * 16).to(torch.float8_e4m3fn), scale


def make_mxfp4_split(n: int, k: int) -> Stored:
    return random_bytes(n, k // 32, 16), torch.randint(118, 124, (n, k // 32), dtype=torch.uint8)


def make_nvfp4(n: int, k: int) -> Stored:
    scale = (torch.rand(n, k // 16) * 400 + 1).to(torch.float8_e4m3fn)
    return random_bytes(n, k // 2), scale, 100 / random_scales(1, dtype=torch.float32)


FORMATS = (
    bitsandbytes("NF4", is_normal=True),
    bitsandbytes("FP4", is_normal=False),
    Format("block_float8", partial(scaled, tile=(TILE, TILE)), make_block_float8, 1),
    Format("MXFP4_split", mxfp4.dequantize, make_mxfp4_split, 32),
    Format("NVFP4", partial(dequantize_fp4, tile=(1, 16)), make_nvfp4, 16),
)
