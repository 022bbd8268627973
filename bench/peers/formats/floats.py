"""Codes that stand for small floats, or for the entries of a table."""

import torch
from kernsmith.models.checkpoints.fields import E2M1, fields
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


def nested_4bit(
    packed: Tensor,
    levels: Tensor,
    absmax: Tensor,
    nested_levels: Tensor,
    nested_absmax: Tensor,
    nested_offset: Tensor,
) -> Tensor:
    """bitsandbytes, where blocks run on from one row into the next."""
    nested = nested_absmax.repeat_interleave(NESTED_BLOCK)[: len(absmax)]
    scale = nested_levels[absmax.long()] * nested + nested_offset
    codes = torch.stack([packed >> 4, packed & 15], -1)
    return levels[codes.long()].view(-1, BLOCK) * scale[:, None]


def bitsandbytes(name: str, *, is_normal: bool) -> Format:
    def make(n: int, k: int) -> Stored:
        levels, blocks = normal_float_levels() if is_normal else fp4_levels(), n * k // BLOCK
        nested_absmax = random_scales(-(-blocks // NESTED_BLOCK), dtype=torch.float32)
        nested = torch.linspace(-1, 1, 256) ** 3, nested_absmax, torch.tensor(0.05)
        return random_bytes(n * k // 2, 1), levels, random_bytes(blocks), *nested

    return Format(name, nested_4bit, make, BLOCK)


def block_float8(weight: Tensor, scale: Tensor) -> Tensor:
    n, k = weight.shape
    return weight.float() * scale.repeat_interleave(TILE, 0).repeat_interleave(TILE, 1)[:n, :k]


def make_block_float8(n: int, k: int) -> Stored:
    scale = random_scales(-(-n // TILE), -(-k // TILE), dtype=torch.float32)
    return (torch.randn(n, k) * 16).to(torch.float8_e4m3fn), scale


def mxfp4_split(blocks: Tensor, exponents: Tensor) -> Tensor:
    """As gpt-oss stores it."""
    levels = torch.tensor(E2M1, dtype=torch.bfloat16)
    weights = levels.new_empty(*blocks.shape[:-1], 32)
    weights[..., 0::2] = levels[(blocks & 15).int()]
    weights[..., 1::2] = levels[(blocks >> 4).int()]
    return torch.ldexp(weights, exponents[..., None].int() - 127)


def make_mxfp4_split(n: int, k: int) -> Stored:
    return random_bytes(n, k // 32, 16), torch.randint(118, 124, (n, k // 32), dtype=torch.uint8)


def nvfp4(packed: Tensor, scale: Tensor, global_scale: Tensor) -> Tensor:
    """As compressed-tensors stores it."""
    codes = fields(packed, 4).view(len(packed), -1, 16)
    magnitudes = torch.tensor(E2M1[:8])[(codes & 7).long()]
    levels = torch.where(codes >= 8, -magnitudes, magnitudes)
    return levels * (scale.float() / global_scale)[..., None]


def make_nvfp4(n: int, k: int) -> Stored:
    scale = (torch.rand(n, k // 16) * 400 + 1).to(torch.float8_e4m3fn)
    return random_bytes(n, k // 2), scale, 100 / random_scales(1, dtype=torch.float32)


FORMATS = (
    bitsandbytes("NF4", is_normal=True),
    bitsandbytes("FP4", is_normal=False),
    Format("block_float8", block_float8, make_block_float8, 1),
    Format("MXFP4_split", mxfp4_split, make_mxfp4_split, 32),
    Format("NVFP4", nvfp4, make_nvfp4, 16),
)
