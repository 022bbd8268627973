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


@cases(dtype=[torch.int32, torch.uint8], dim=[1, 0], quick=0)
def many_fields_one_by_one(p, dtype, dim):
    """Long concatenations of like pieces, and of nearly like ones."""
    limits = torch.iinfo(dtype)
    words = p.ordinary(dtype, 5, 3, low=limits.min, high=limits.max)
    table = p.ordinary(torch.float16, 4)
    shifts = [k * (limits.bits - 2) // 9 for k in range(10)]

    def join(op, piece):
        pieces = [piece(shift) for shift in shifts]
        p.results = [*joined, p.apply(op, *pieces, dim=dim)]
        joined[:] = p.results

    def field(shift):
        return p.bitwise_and(p.bitwise_right_shift(words, shift) if shift else words, 3)

    joined = []
    join("cat", field)
    join("stack", lambda s: p.index(table, p.cast(field(s), dtype=torch.int64)))
    join(
        "cat",
        lambda s: p.bitwise_right_shift(
            p.bitwise_and(words, -1 << s if dtype.is_signed else 3 << s), s
        ),
    )
    join("stack", lambda s: p.mul(p.cast(field(s), dtype=torch.float32), s / 3))
    join("cat", lambda s: p.floor_divide(words, s + 1))
    join("cat", lambda s: p.add(words, s) if s else p.neg(words))
    join("stack", lambda s: p.flip(field(s), dims=[s % 2]))


@cases(dtype=[torch.int32, torch.float32], n=[7, 3], quick=0)
def patches(p, dtype):
    """Slices of unpacked codes are replaced, by more updates than become choices."""
    codes = p.cast(p.bitwise_and(p.ordinary(torch.uint8, "n", 3, 12, high=256), 7), dtype=dtype)
    for dim, start, end in [(2, 0, 5), (1, 1, 2), (2, 9, 12), (0, 1, 3), (2, 4, 10), (0, 2, None)]:
        part = p.narrow(codes, dim=dim, start=start, length="n - 2" if end is None else end - start)
        codes = p.slice_scatter(codes, p.mul(part, 3), dim=dim, start=start, end=end)
        p.select_scatter(codes, p.select(codes, dim=2, index=0), dim=2, index=10)
