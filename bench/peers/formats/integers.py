"""Integer codes, with their scales and zero points in tensors of their own."""

import torch
from kernsmith.models.checkpoints.fields import fields
from torch import Tensor

from formats.format import Format, Stored, random_bytes, random_scales, random_words

GROUP = 128
HQQ_GROUP = 64


def int4(packed: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """The plain 4-bit layer, with which the others are compared."""
    return (fields(packed, 4).flatten(-2).to(scale.dtype) - 8) * scale + zero


def make_int4(n: int, k: int) -> Stored:
    scale, zero = (random_scales(n, k // GROUP, 1, dtype=torch.bfloat16) for _ in range(2))
    return random_bytes(n, k // GROUP, GROUP // 2), scale, zero


def bit_stream(words: Tensor, bits: int) -> Tensor:
    """The fields of int32 words, along the last axis. Odd widths run on from word to word."""
    if 32 % bits == 0:
        return fields(words, bits).flatten(-2)
    runs = torch.unflatten(words, -1, (-1, bits)).long() & 0xFFFFFFFF
    starts = torch.arange(32) * bits
    pairs = runs[..., starts // 32] | runs[..., (starts + bits - 1) // 32] << 32
    return (pairs >> starts % 32 & (1 << bits) - 1).int().flatten(-2)


def to_bit_stream(codes: Tensor, bits: int) -> Tensor:
    digits = (codes[..., None] >> torch.arange(bits) & 1).view(len(codes), -1, 32)
    return (digits << torch.arange(32)).sum(-1).int()


def gptq(bits: int, *, act_order: bool = False) -> Format:
    """Version 1, whose zero points are stored one too low."""

    def decode(qweight: Tensor, qzeros: Tensor, scales: Tensor, *g_idx: Tensor) -> Tensor:
        codes = bit_stream(qweight.T, bits).T if bits == 3 else fields(qweight, bits, -2)
        zeros = bit_stream(qzeros, bits) + 1 & (1 << bits) - 1
        if g_idx:
            return (scales[g_idx] * (codes.flatten(0, -2) - zeros[g_idx])).T
        groups = codes.reshape(len(scales), GROUP, -1)
        return (scales[:, None] * (groups - zeros[:, None])).flatten(0, 1).T

    def make(n: int, k: int) -> Stored:
        # Readers disagree on whether the greatest field wraps around to a zero point of 0.
        qzeros = to_bit_stream(torch.randint((1 << bits) - 1, (k // GROUP, n)), bits)
        g_idx = [(torch.randperm(k) // GROUP).int()] if act_order else []
        return random_words(k * bits // 32, n), qzeros, random_scales(k // GROUP, n), *g_idx

    name = f"GPTQ{bits}" + ("_g_idx" if act_order else "")
    return Format(name, decode, make, GROUP, 32 if bits == 3 else 32 // bits)


def awq(qweight: Tensor, qzeros: Tensor, scales: Tensor) -> Tensor:
    shifts = torch.tensor([0, 16, 4, 20, 8, 24, 12, 28], dtype=torch.int32)
    codes, zeros = ((words[..., None] >> shifts & 15).flatten(1) for words in (qweight, qzeros))
    return ((codes - zeros.repeat_interleave(GROUP, 0)) * scales.repeat_interleave(GROUP, 0)).T


def make_awq(n: int, k: int) -> Stored:
    return random_words(k, n // 8), random_words(k // GROUP, n // 8), random_scales(k // GROUP, n)


def pack_quantized(packed: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    """compressed-tensors, at 4 bits. Codes and zero points have the same bias, which cancels."""
    codes = packed.new_zeros(len(packed), packed.shape[1] * 8)
    for field in range(8):
        codes[:, field::8] = packed >> 4 * field & 15
    zeros = fields(zero_point, 4, -2).flatten(0, 1)[: len(packed)]
    return (codes.view(len(codes), -1, GROUP) - zeros[..., None]) * scale[..., None]


def make_pack_quantized(n: int, k: int) -> Stored:
    scale = random_scales(n, k // GROUP, dtype=torch.bfloat16)
    return random_words(n, k // 8), scale, random_words(-(-n // 8), k // GROUP)


def hqq(bits: int) -> Format:
    """Slabs of groups lie over each other in the words, the first one highest."""
    slabs = 10 if bits == 3 else 8 // bits

    def decode(packed: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        parts = [packed >> bits * slab & (1 << bits) - 1 for slab in reversed(range(slabs))]
        return (torch.cat(parts)[: len(scale)].to(scale.dtype) - zero) * scale

    def make(n: int, k: int) -> Stored:
        groups = n * k // HQQ_GROUP
        shape = -(-groups // slabs), HQQ_GROUP
        packed = random_words(*shape) & (1 << 30) - 1 if bits == 3 else random_bytes(*shape)
        zero = (torch.rand(groups, 1) * ((1 << bits) - 1)).bfloat16()
        return packed, random_scales(groups, 1, dtype=torch.bfloat16), zero

    return Format(f"HQQ{bits}", decode, make, HQQ_GROUP, 1 if bits == 3 else slabs)


def bitnet(packed: Tensor, weight_scale: Tensor) -> Tensor:
    return (fields(packed, 2, -3).to(weight_scale.dtype) - 1) / weight_scale


def make_bitnet(n: int, k: int) -> Stored:
    codes = torch.randint(3, (4, n // 4, k)) << torch.arange(0, 8, 2).view(4, 1, 1)
    return codes.sum(0).to(torch.uint8), 1 / random_scales(1, dtype=torch.bfloat16)


PLAIN = Format("int4", int4, make_int4, GROUP)
FORMATS = (
    *map(gptq, (2, 3, 4, 8)),
    gptq(4, act_order=True),
    Format("AWQ", awq, make_awq, GROUP, 8),
    Format("pack_quantized", pack_quantized, make_pack_quantized, GROUP),
    *map(hqq, (2, 3, 4)),
    Format("BitNet", bitnet, make_bitnet, 1, 4),
)
