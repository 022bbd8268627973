"""Random block formats that nobody has seen: fields, their order, and the dequantiser's spelling.

Weights come from the codes before they are packed, so what is expected needs no dequantiser.
"""

import random
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

SCALE_TYPES = [
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float8_e4m3fn,
    torch.float8_e8m0fnu,
]


def by_cat(runs, shifts, mask):
    return torch.cat([runs >> shift & mask for shift in shifts], -1)


def by_stack(runs, shifts, mask):
    return torch.stack([(runs & mask << shift) >> shift for shift in shifts], -2).flatten(-2)


def by_vector(runs, shifts, mask):
    return (runs[..., None, :] >> torch.tensor(shifts, dtype=torch.uint8)[:, None] & mask).flatten(
        -2
    )


def by_division(runs, shifts, mask):
    return torch.cat([runs.int() // 2**shift % (mask + 1) for shift in shifts], -1)


def by_assignment(runs, shifts, mask):
    width = runs.shape[-1]
    fields = runs.new_zeros(*runs.shape[:-1], len(shifts) * width)
    for place, shift in enumerate(shifts):
        fields[..., place * width : (place + 1) * width] = runs >> shift & mask
    return fields


@dataclass
class Plane:
    """Some bits of each number. A run of `width` bytes gives one field of each, then the next."""

    bits: int
    width: int
    shifts: list[int]
    spelling: callable

    @staticmethod
    def draw(dice, bits, count):
        shifts = list(range(0, 8, bits))[:: dice.choice([1, 1, -1])]
        width = dice.choice([w for w in (1, 1, 4, 8, 16, 32) if count % (w * len(shifts)) == 0])
        spelling = dice.choice([by_cat, by_stack, by_vector, by_division, by_assignment])
        return Plane(bits, width, shifts, spelling)

    def pack(self, numbers):
        per_byte = len(self.shifts)
        data = np.zeros((*numbers.shape[:-1], numbers.shape[-1] // per_byte), np.uint8)
        for i in range(numbers.shape[-1]):
            byte = i // (per_byte * self.width) * self.width + i % self.width
            field = numbers[..., i].numpy() % (1 << self.bits)
            data[..., byte] |= (field << self.shifts[i // self.width % per_byte]).astype(np.uint8)
        return torch.from_numpy(data)

    def unpack(self, data):
        runs = data.unflatten(-1, (-1, self.width))
        return self.spelling(runs, self.shifts, (1 << self.bits) - 1).flatten(-2).int()


class Layout:
    """weight = scale * sub-scale * level(code) + offset"""

    def __init__(self, seed):
        dice = random.Random(seed)
        torch.manual_seed(seed)
        self.size = dice.choice([32, 32, 64, 128, 256])
        widths = dice.choice([[1], [2], [4], [4], [8], [2, 1], [4, 1], [4, 2]])
        self.planes = [Plane.draw(dice, bits, self.size) for bits in widths]
        self.bits = sum(widths)
        self.table = torch.randn(1 << self.bits) if self.bits <= 4 and dice.random() < 0.3 else None
        self.zero_point = dice.choice([0, 1 << self.bits - 1, dice.randrange(1 << self.bits)])
        self.scale_type = dice.choice(SCALE_TYPES)
        self.sub_size = dice.choice([None, 16, 32]) if self.size >= 64 else None
        if self.sub_size:
            self.sub_plane = Plane.draw(dice, dice.choice([4, 8]), self.size // self.sub_size)
        self.has_offset = dice.random() < 0.4
        self.padding = dice.choice([0, 0, 1, 2])
        self.n, self.blocks = dice.randrange(1, 70), dice.randrange(1, 8)
        self.dtype = dice.choice([torch.float32, torch.bfloat16, torch.float16])
        self.rows = dice.choice([1, 1, 2, dice.randrange(3, 65)])

        fields, self.weight = self._draw_weights()
        order = dice.sample(list(fields), len(fields))
        self.sizes = {name: fields[name].shape[-1] for name in order}
        self.stored = torch.cat([fields[name] for name in order], -1)

    def _draw_weights(self):
        shape = self.n, self.blocks
        codes = torch.randint(1 << self.bits, (*shape, self.size))
        scale = ((torch.rand(*shape, 1) + 0.5) / 16).to(self.scale_type)
        fields = {"scale": scale.view(torch.uint8)}
        fields["padding"] = torch.randint(256, (*shape, self.padding), dtype=torch.uint8)
        below = 0
        for number, plane in enumerate(self.planes):
            fields[f"plane{number}"] = plane.pack(codes >> below)
            below += plane.bits
        levels = codes - self.zero_point if self.table is None else self.table[codes]
        weight = scale.double() * levels
        if self.sub_size:
            sub_scales = torch.randint(1, 16, (*shape, self.size // self.sub_size))
            fields["sub_scales"] = self.sub_plane.pack(sub_scales)
            weight *= sub_scales.repeat_interleave(self.sub_size, -1)
        if self.has_offset:
            offset = (torch.randn(*shape, 1) / 16).half()
            fields["offset"] = offset.view(torch.uint8)
            weight += offset
        return fields, weight.flatten(1)

    def linear(self, x, stored):
        fields = dict(zip(self.sizes, stored.split(list(self.sizes.values()), -1), strict=True))
        codes = self.planes[0].unpack(fields["plane0"])
        if len(self.planes) > 1:
            codes = codes | self.planes[1].unpack(fields["plane1"]) << self.planes[0].bits
        levels = codes - self.zero_point if self.table is None else self.table[codes]
        scale = real(fields["scale"], self.scale_type)
        if self.sub_size:
            scale = (scale * self.sub_plane.unpack(fields["sub_scales"]))[..., None]
            levels = levels.unflatten(-1, (-1, self.sub_size))
        weight = (scale * levels).flatten(2)
        if self.has_offset:
            weight = weight + real(fields["offset"], torch.float16)
        return F.linear(x, weight.flatten(1).to(x.dtype))


def real(data, dtype):
    """A copy, since the bytes need not be aligned."""
    return data.clone(memory_format=torch.contiguous_format).view(dtype).float()
