"""Random tensors of the block types of GGUF files. Their dequantisers are the package's."""

import torch
from kernsmith.models.checkpoints.ggml import DEQUANTIZERS

from formats.format import Format, Stored, random_bytes, random_scales


def block_type(name: str, weights: int, size: int, *halves: int) -> Format:
    """`halves` are where a block's float16 fields start."""

    def make(n: int, k: int) -> Stored:
        blocks = random_bytes(n, k // weights, size)
        for at in halves:
            blocks[..., at : at + 2] = random_scales(n, k // weights, 1).view(torch.uint8)
        return (blocks,)

    return Format(name, DEQUANTIZERS[name], make, weights)


def make_mxfp4(n: int, k: int) -> Stored:
    blocks = random_bytes(n, k // 32, 17)
    blocks[..., 0] = torch.randint(118, 124, (n, k // 32))
    return (blocks,)


FORMATS = (
    block_type("Q4_0", 32, 18, 0),
    block_type("Q4_1", 32, 20, 0, 2),
    block_type("Q5_0", 32, 22, 0),
    block_type("Q5_1", 32, 24, 0, 2),
    block_type("Q8_0", 32, 34, 0),
    block_type("Q2_K", 256, 84, 80, 82),
    block_type("Q3_K", 256, 110, 108),
    block_type("Q4_K", 256, 144, 0, 2),
    block_type("Q5_K", 256, 176, 0, 2),
    block_type("Q6_K", 256, 210, 208),
    block_type("IQ4_NL", 32, 18, 0),
    block_type("IQ4_XS", 256, 136, 0),
    block_type("TQ1_0", 256, 54, 52),
    block_type("TQ2_0", 256, 66, 64),
    Format("MXFP4", DEQUANTIZERS["MXFP4"], make_mxfp4, 32),
)
