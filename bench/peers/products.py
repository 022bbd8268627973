"""Tuned products and attention, as descriptors, beside PyTorch's."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import kernsmith
import torch
import torch.nn.functional as F
from contest import DTYPES, EAGER, INDUCTOR, OURS, Cases, Settings, Standing, check_norm
from suite import Descriptor
from timing import take_turns
from torch import Tensor

N, K, GROUP = 3584, 4608, 128
# M, N and K: GPT-2's layers at two lengths, and two of a billion-parameter model's.
TRANSFORMER_SHAPES = [
    (128, 2304, 768),
    (128, 768, 3072),
    (512, 3072, 768),
    (512, 768, 768),
    (32, 2048, 2048),
    (256, 5632, 2048),
]


@dataclass
class Contest:
    descriptor: Descriptor
    inputs: list[Tensor]
    peer: str
    theirs: Callable[[], Tensor]
    exact: Tensor  # In float64.


def describe(stem: str, inputs: list[Tensor]) -> Descriptor:
    """A file of descriptors/, with the dtypes and shapes of these inputs."""
    path = Path(__file__).parents[1] / "descriptors" / f"{stem}.json"
    descriptor: Descriptor = json.loads(path.read_text())
    for entry, tensor in zip(descriptor["inputs"], inputs, strict=True):
        entry.update(dtype=str(tensor.dtype), shape=list(tensor.shape))
    return descriptor


def unpack(packed: Tensor, bits: int) -> Tensor:
    """unpack_bits, in the plain tensor code that Inductor is fastest on."""
    if 8 % bits == 0:
        shifts = torch.arange(0, 8, bits, dtype=torch.uint8)
        return (packed[..., None] >> shifts & (1 << bits) - 1).flatten(-2)
    words = (torch.unflatten(packed, -1, (-1, bits)).int() << torch.arange(0, 8 * bits, 8)).sum(-1)
    return (words[..., None] >> torch.arange(0, 8 * bits, bits) & (1 << bits) - 1).flatten(-2)


def dequantize(packed: Tensor, scale: Tensor, zero: Tensor, *table: Tensor) -> Tensor:
    bits = packed.shape[-1] * 8 // GROUP
    codes = unpack(packed, bits)
    levels = table[0][codes.long()] if table else codes.to(scale.dtype) - (1 << bits - 1)
    return (levels * scale + zero).flatten(-2)


def quantised(bits: int, rows: int, with_table: bool = False) -> Contest:
    groups = (N, K // GROUP)
    x = torch.randn(rows, K, dtype=torch.bfloat16)
    packed = torch.randint(256, (*groups, GROUP * bits // 8), dtype=torch.uint8)
    scale = (torch.rand(*groups, 1) / (1 << bits)).bfloat16()
    zero = (torch.randn(*groups, 1) / 16).bfloat16()
    descriptor = describe("linear_int4", [x, packed, scale, zero])
    ops = descriptor["ops"]
    ops[0]["bits"], ops[2]["in"][1] = bits, 1 << bits - 1
    ops[5]["shape"] = [N, K]
    reals = [scale, zero]
    if with_table:
        reals.append(torch.randn(16).bfloat16())
        descriptor["inputs"].append({"name": "table", "dtype": "bfloat16", "shape": [16]})
        ops[1]["dtype"] = "int64"
        ops[2].update({"op": "index", "in": ["table", "levels"]})
    exact = x.double() @ dequantize(packed, *(each.double() for each in reals)).T
    inputs = [x, packed, *reals]

    if bits == 4 and not with_table and x.is_cpu:
        theirs = torch.ops.aten._convert_weight_to_int4pack_for_cpu(
            unpack(packed, 4).flatten(-2).int(), 1
        )
        affine = torch.cat([scale, zero], -1).transpose(0, 1).contiguous()
        special = partial(torch.ops.aten._weight_int4pack_mm_for_cpu, x, theirs, GROUP, affine)
        return Contest(descriptor, inputs, "int4pack", special, exact)
    layer = torch.compile(lambda x, *weights: F.linear(x, dequantize(*weights)), dynamic=False)
    return Contest(descriptor, inputs, INDUCTOR, partial(layer, *inputs), exact)


def gemm(dtype: torch.dtype, rows: int, columns: int, k: int) -> Contest:
    x, weight = torch.randn(rows, k, dtype=dtype), torch.randn(columns, k, dtype=dtype)
    exact = x.double() @ weight.double().T
    return Contest(
        describe("gemm", [x, weight]), [x, weight], EAGER, partial(F.linear, x, weight), exact
    )


def attention(dtype: torch.dtype, queries: int, keys: int) -> Contest:
    inputs = [
        torch.randn(1, *sizes, 64, dtype=dtype) for sizes in [(16, queries), *[(4, keys)] * 2]
    ]
    descriptor = describe("attention", inputs)
    descriptor["ops"][0]["is_causal"] = queries > 1
    attend = partial(F.scaled_dot_product_attention, is_causal=queries > 1, enable_gqa=True)
    query, key, value = inputs
    exact = attend(query.double(), key.double(), value.double())
    return Contest(descriptor, inputs, EAGER, partial(attend, query, key, value), exact)


def contests() -> Iterator[tuple[str, Callable[[], Contest]]]:
    for rows in (1, 4):
        yield f"int4/{rows}", partial(quantised, 4, rows)
    for bits in (2, 3, 8):
        yield f"int{bits}/1", partial(quantised, bits, 1)
    yield "nf4/1", partial(quantised, 4, 1, with_table=True)
    for name, dtype in DTYPES.items():
        for shape in TRANSFORMER_SHAPES:
            yield f"gemm/{name}/{'x'.join(map(str, shape))}", partial(gemm, dtype, *shape)
        yield f"prefill/{name}/1024", partial(attention, dtype, 1024, 1024)
        yield f"decode/{name}/2048", partial(attention, dtype, 1, 2048)


def race(make: Callable[[], Contest], settings: Settings) -> Standing:
    contest = make()
    device = str(torch.get_default_device())
    program = kernsmith.compile(contest.descriptor, device=device, db=settings.stores / "tuned")
    kernsmith.tune(program, budget=2 * settings.budget)  # Products compile slowly.
    works: dict[str, Callable[[], Tensor]] = {
        OURS: partial(program, *contest.inputs),
        contest.peer: contest.theirs,
    }
    for name, work in works.items():
        check_norm(name, work(), contest.exact)
    return Standing(take_turns(works))


def cases() -> Cases:
    for name, make in contests():
        yield f"products/{name}", partial(race, make)
