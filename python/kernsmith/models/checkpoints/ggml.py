"""The block types of GGUF files. A tensor is uint8 [N, blocks, bytes of a block].

Each dequantiser is plain tensor code. Their styles differ on purpose: speed must not depend on one.
"""

import torch
from torch import Tensor

from kernsmith.models.checkpoints.unpacking import E2M1, fields

IQ4_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


def half(blocks: Tensor, at: int) -> Tensor:
    return blocks[..., at : at + 2].view(torch.float16).float()


def planes(data: Tensor, width: int, bits: int) -> Tensor:
    """Each run of `width` bytes gives all its lowest fields, then all its next ones, and so on."""
    return fields(sub_blocks(data, width), bits, dim=-2).flatten(-3)


def sub_blocks(codes: Tensor, size: int) -> Tensor:
    return torch.unflatten(codes, -1, (-1, size))


def q4_0(blocks: Tensor) -> Tensor:
    packed = blocks[..., 2:]
    return half(blocks, 0) * (torch.cat([packed & 15, packed >> 4], -1).float() - 8)


def q4_1(blocks: Tensor) -> Tensor:
    d, m = blocks.view(torch.float16)[..., :2].float().chunk(2, -1)
    packed = blocks[..., 4:]
    return d * torch.stack([packed % 16, packed // 16], -2).flatten(-2) + m


def q5_0(blocks: Tensor) -> Tensor:
    codes = planes(blocks[..., 6:], 16, 4) | planes(blocks[..., 2:6], 1, 1) << 4
    return half(blocks, 0) * (codes.to(torch.int8) - 16)


def q5_1(blocks: Tensor) -> Tensor:
    high = blocks[..., 4:8].view(torch.int32) >> torch.arange(32, dtype=torch.int32) & 1
    low = torch.cat([blocks[..., 8:] & 15, blocks[..., 8:] >> 4], -1)
    return half(blocks, 0) * (low + 16 * high) + half(blocks, 2)


def q8_0(blocks: Tensor) -> Tensor:
    return half(blocks, 0) * blocks[..., 2:].view(torch.int8)


def q2_k(blocks: Tensor) -> Tensor:
    scale = half(blocks, 80) * (blocks[..., :16] & 15)
    least = half(blocks, 82) * (blocks[..., :16] >> 4)
    return scale[..., None] * sub_blocks(planes(blocks[..., 16:80], 32, 2), 16) - least[..., None]


def q3_k(blocks: Tensor) -> Tensor:
    high, low, scale_low, scale_high, _ = torch.split(blocks, [32, 64, 8, 4, 2], -1)
    scale = (planes(scale_low, 8, 4) | planes(scale_high, 4, 2) << 4).to(torch.int8) - 32
    codes = planes(low, 32, 2).to(torch.int8) - torch.where(planes(high, 32, 1) != 0, 0, 4)
    return (half(blocks, 108) * scale)[..., None] * sub_blocks(codes, 16)


def scales_and_minima(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Q4_K's and Q5_K's: eight of each, of six bits, in twelve bytes."""
    a, b, c = torch.split(blocks[..., 4:16], 4, -1)
    scale = torch.cat([a & 63, c & 15 | a >> 6 << 4], -1)
    least = torch.cat([b & 63, c >> 4 | b >> 6 << 4], -1)
    return (half(blocks, 0) * scale)[..., None], (half(blocks, 2) * least)[..., None]


def q4_k(blocks: Tensor) -> Tensor:
    scale, least = scales_and_minima(blocks)
    packed = sub_blocks(blocks[..., 16:], 32)
    return scale * torch.stack([packed & 15, packed >> 4], -2).flatten(-3, -2) - least


def q5_k(blocks: Tensor) -> Tensor:
    scale, least = scales_and_minima(blocks)
    codes = planes(blocks[..., 48:], 32, 4) + 16 * planes(blocks[..., 16:48], 32, 1)
    return scale * sub_blocks(codes, 32) - least


def q6_k(blocks: Tensor) -> Tensor:
    codes = planes(blocks[..., :128], 64, 4) | planes(blocks[..., 128:192], 32, 2) << 4
    scale = half(blocks, 208) * blocks[..., 192:208].view(torch.int8)
    return scale.repeat_interleave(16, -1) * (codes.float() - 32)


def iq4_nl(blocks: Tensor) -> Tensor:
    levels, packed = torch.tensor(IQ4_LEVELS, dtype=torch.float32), blocks[..., 2:].long()
    return half(blocks, 0) * torch.cat([levels[packed & 15], levels[packed >> 4]], -1)


def iq4_xs(blocks: Tensor) -> Tensor:
    scale = planes(blocks[..., 4:8], 1, 4) + 16 * planes(blocks[..., 2:4], 1, 2)
    levels = torch.tensor(IQ4_LEVELS, dtype=torch.int8)[planes(blocks[..., 8:], 16, 4).int()]
    return (half(blocks, 0) * (scale.float() - 32))[..., None] * sub_blocks(levels, 32)


def tq1_0(blocks: Tensor) -> Tensor:
    def digits(data: Tensor, count: int) -> Tensor:
        powers = torch.tensor([1, 3, 9, 27, 81][:count], dtype=torch.uint8)
        return ((data[..., None, :] * powers[:, None]).to(torch.int16) * 3 >> 8).flatten(-2)

    parts = (
        digits(blocks[..., :32], 5),
        digits(blocks[..., 32:48], 5),
        digits(blocks[..., 48:52], 4),
    )
    return half(blocks, 52) * (torch.cat(parts, -1) - 1)


def tq2_0(blocks: Tensor) -> Tensor:
    packed = sub_blocks(blocks[..., :64], 32)
    codes = packed.new_empty(*packed.shape[:-1], 4, 32)
    for field in range(4):
        codes[..., field, :] = packed >> 2 * field & 3
    return half(blocks, 64) * (codes.flatten(-3).float() - 1)


def mxfp4(blocks: Tensor) -> Tensor:
    levels = torch.tensor(E2M1)[planes(blocks[..., 1:], 16, 4).long()]
    return torch.exp2(blocks[..., :1].float() - 127) * levels


DEQUANTIZERS = {
    dequantize.__name__.upper(): dequantize
    for dequantize in (
        *(q4_0, q4_1, q5_0, q5_1, q8_0),
        *(q2_k, q3_k, q4_k, q5_k, q6_k),
        *(iq4_nl, iq4_xs, tq1_0, tq2_0, mxfp4),
    )
}
