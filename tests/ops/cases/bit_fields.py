"""unpack_bits and pack_bits, against NumPy's bit streams."""

import torch

from .program import cases

WORDS = [torch.uint8, torch.int32, torch.int8, torch.uint16, torch.int64]


@cases(bits=[3, 4, 1, 2, 5, 6, 7, 8], dtype=WORDS, n=[11, 0, 1, 96], quick=2)
def fields(p, bits, dtype):
    limits = torch.iinfo(dtype)
    words = p.ordinary(dtype, 2, "n", low=limits.min, high=limits.max)
    p.unpack_bits(words, bits=bits)
    p.unpack_bits(words, bits=bits, signed=True)
    p.pack_bits(p.ordinary(torch.int16, 2, "n", low=-300, high=300), bits=bits, dtype=dtype)


@cases(bits=[3, 4, 1, 7], dtype=WORDS[:2], quick=0)
def whole_words(p, bits, dtype):
    packed = p.pack_bits(p.ordinary(torch.uint8, 3, 64, high=256), bits=bits, dtype=dtype)
    p.unpack_bits(packed, bits=bits)
    p.pack_bits(p.ordinary(torch.bool, 32), bits=bits, dtype=dtype)
