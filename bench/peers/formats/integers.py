"""Integer codes, with their scales and zero points in tensors of their own."""

from functools import partial

import torch
from kernsmith.models.checkpoints.quantized import awq, gptq
from kernsmith.models.checkpoints.quantized.compressed_tensors import dequantize_packed
from kernsmith.models.checkpoints.unpacking import bit_stream, fields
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


def to_bit_stream(codes: Tensor, bits: int) -> Tensor:
    digits = (codes[..., None] >> torch.arange(bits) & 1).view(len(codes), -1, 32)
    return (digits << torch.arange(32)).sum(-1).int()


def gptq_format(bits: int, *, act_order: bool = False) -> Format:
    def by_g_idx(qweight: Tensor, qzeros: Tensor, scales: Tensor, g_idx: Tensor) -> Tensor:
        """As a layer must that cannot sort its columns beforehand."""
        zeros = gptq.zero_points(qzeros, bits, version=1)
        return (scales[g_idx] * (bit_stream(qweight, bits, -2) - zeros[g_idx])).T

    def make(n: int, k: int) -> Stored:
        # Readers disagree on whether the greatest field wraps around to a zero point of 0.
        qzeros = to_bit_stream(torch.randint((1 << bits) - 1, (k // GROUP, n)), bits)
        g_idx = [(torch.randperm(k) // GROUP).int()] if act_order else []
        return random_words(k * bits // 32, n), qzeros, random_scales(k // GROUP, n), *g_idx

    name = f"GPTQ{bits}" + ("_g_idx" if act_order else "")
    regular = partial(gptq.dequantize, bits=bits, group=GROUP, version=1)
    return Format(
        name, by_g_idx if act_order else regular, make, GROUP, 32 if bits == 3 else 32 // bits
    )


def make_awq(n: int, k: int) -> Stored:
    return random_words(k, n // 8), random_words(k // GROUP, n // 8), random_scales(k // GROUP, n)


def make_pack_quantized(n: int, k: int) -> Stored:
    scale = random_scales(n, k // GROUP, dtype=torch.bfloat16)
    return random_words(n, k // 8), scale, random_words(-(-n // 8), k // GROUP)


def hqq(bits: int) -> Format:
    """Slabs of groups lie over each other in the words, the first one highest."""
    slabs = 10 if bits == 3 else 8 // bits

    def dequantize(packed: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        parts = [packed >> bits * slab & (1 << bits) - 1 for slab in reversed(range(slabs))]
        return (torch.cat(parts)[: len(scale)].to(scale.dtype) - zero) * scale

    def make(n: int, k: int) -> Stored:
        groups = n * k // HQQ_GROUP
        shape = -(-groups // slabs), HQQ_GROUP
        packed = random_words(*shape) & (1 << 30) - 1 if bits == 3 else random_bytes(*shape)
        zero = (torch.rand(groups, 1) * ((1 << bits) - 1)).bfloat16()
        return packed, random_scales(groups, 1, dtype=torch.bfloat16), zero

    return Format(f"HQQ{bits}", dequantize, make, HQQ_GROUP, 1 if bits == 3 else slabs)


def bitnet(packed: Tensor, weight_scale: Tensor) -> Tensor:
    return (fields(packed, 2, -3).to(weight_scale.dtype) - 1) / weight_scale


def make_bitnet(n: int, k: int) -> Stored:
    codes = torch.randint(3, (4, n // 4, k)) << torch.arange(0, 8, 2).view(4, 1, 1)
    return codes.sum(0).to(torch.uint8), 1 / random_scales(1, dtype=torch.bfloat16)


PLAIN = Format("int4", int4, make_int4, GROUP)
FORMATS = (
    *map(gptq_format, (2, 3, 4, 8)),
    gptq_format(4, act_order=True),
    Format("AWQ", partial(awq.dequantize, group=GROUP), make_awq, GROUP, 8),
    Format(
        "pack_quantized",
        partial(dequantize_packed, bits=4, tile=(1, GROUP)),
        make_pack_quantized,
        GROUP,
    ),
    *map(hqq, (2, 3, 4)),
    Format("BitNet", bitnet, make_bitnet, 1, 4),
)
