"""The benchmark suite's jobs in Triton: fixed sizes, no masks, and our precision.

That is float32 arithmetic, libdevice's functions, and correctly rounded divisions and roots.
"""
# Kernels are in Triton's language, whose annotations are not Python's types.
# mypy: ignore-errors

from dataclasses import dataclass, field
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice

N = tl.constexpr(4096)


@triton.jit
def span(BLOCK: tl.constexpr):
    return tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def read(pointers):
    return tl.load(pointers).to(tl.float32)


@triton.jit
def dequant4(packed, scale, y, BLOCK: tl.constexpr):
    groups, places = span(BLOCK // 128)[:, None], tl.arange(0, 64)[None, :]
    pairs = tl.load(packed + groups * 64 + places)
    levels = tl.interleave(pairs & 15, pairs >> 4).to(tl.float32)
    tl.store(y + groups * 128 + tl.arange(0, 128)[None, :], (levels - 8) * read(scale + groups))


@triton.jit
def unpack(packed, y, BITS: tl.constexpr, BLOCK: tl.constexpr):
    if 8 % BITS == 0:
        shifts = tl.arange(0, 8 // BITS)[None, :] * BITS
        fields = tl.load(packed + span(BLOCK * BITS // 8)).to(tl.int32)[:, None] >> shifts
        fields = tl.reshape(fields, (BLOCK,))
    else:
        first = span(BLOCK) * BITS
        low = tl.load(packed + (first >> 3)).to(tl.int32)
        high = tl.load(packed + ((first + BITS - 1) >> 3)).to(tl.int32)
        fields = (low | high << 8) >> (first & 7)
    reverse = libdevice.brev(fields).to(tl.uint32, bitcast=True) >> (32 - BITS)
    tl.store(y + span(BLOCK), reverse.to(tl.uint8))


@triton.jit
def bias_gelu(x, bias, y, BLOCK: tl.constexpr):
    at = span(BLOCK)
    v = (read(x + at) + read(bias + at % N)).to(y.dtype.element_ty).to(tl.float32)
    tl.store(y + at, 0.5 * v * (1 + libdevice.erf(v * 0.7071067811865476)))


@triton.jit
def swiglu(gate, up, y, BLOCK: tl.constexpr):
    at = span(BLOCK)
    v = read(gate + at)
    opening = tl.div_rn(v, 1 + libdevice.exp(-v)).to(y.dtype.element_ty).to(tl.float32)
    tl.store(y + at, opening * read(up + at))


@triton.jit
def softmax(x, y):
    v = read(x + span(N))
    e = libdevice.exp(v - tl.max(v, 0))
    tl.store(y + span(N), e * tl.div_rn(1.0, tl.sum(e, 0)))


@triton.jit
def layer_norm(x, weight, bias, y):
    v = read(x + span(N))
    centred = v - tl.sum(v, 0) * (1 / N)
    scale = tl.div_rn(1.0, tl.sqrt_rn(tl.sum(centred * centred, 0) * (1 / N) + 1e-5))
    columns = tl.arange(0, N)
    tl.store(y + span(N), centred * scale * read(weight + columns) + read(bias + columns))


@triton.jit
def residual_rms_norm(x, residual, weight, stream, y):
    total = (read(x + span(N)) + read(residual + span(N))).to(y.dtype.element_ty)
    tl.store(stream + span(N), total)
    v = total.to(tl.float32)
    scale = tl.div_rn(1.0, tl.sqrt_rn(tl.sum(v * v, 0) * (1 / N) + 1e-6))
    tl.store(y + span(N), v * scale * read(weight + tl.arange(0, N)))


@triton.jit
def column_sum(x, y, ROWS: tl.constexpr, WIDE: tl.constexpr, DEEP: tl.constexpr):
    total = tl.zeros((DEEP, WIDE), tl.float32)
    for first in range(0, ROWS, DEEP):
        total += read(x + (first + tl.arange(0, DEEP))[:, None] * N + span(WIDE)[None, :])
    tl.store(y + span(WIDE), tl.sum(total, 0))


@triton.jit
def transpose(x, y, ROWS: tl.constexpr, SIDE: tl.constexpr):
    rows, columns = span(SIDE), tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    tile = tl.load(x + rows[:, None] * N + columns[None, :])
    tl.store(y + columns[:, None] * ROWS + rows[None, :], tl.trans(tile))


@dataclass
class Plan:
    function: Any
    grid: tuple[int, ...]
    warps: int = 4
    constants: dict[str, int] = field(default_factory=dict)
    stages: int = 3


def plan_for(name: str, rows: int) -> Plan:
    """Blocks are as Inductor and Triton's tutorials choose them. `rows` is a multiple of 64."""
    job, _, variant = name.partition("/")
    function = globals()[job]
    if job in ("softmax", "layer_norm", "residual_rms_norm"):
        return Plan(function, (rows,), 8)
    if job == "column_sum":
        return Plan(function, (N.value // 32,), 8, {"ROWS": rows, "WIDE": 32, "DEEP": 64})
    if job == "transpose":
        return Plan(function, (rows // 64, N.value // 64), 8, {"ROWS": rows, "SIDE": 64})
    constants = {"BITS": int(variant), "BLOCK": 2048} if job == "unpack" else {"BLOCK": 1024}
    return Plan(function, (rows * N.value // constants["BLOCK"],), 4, constants)


def compile_plan(plan: Plan, dtypes: list[str], sm: int) -> Any:
    """Every pointer is declared to be aligned to 16 bytes."""
    short = {"uint8": "u8", "float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}
    types = ["*" + short[dtype] for dtype in dtypes] + ["constexpr"] * len(plan.constants)
    signature = dict(zip(plan.function.arg_names, types, strict=True))
    hints = {(k,): [["tt.divisibility", 16]] for k in range(len(dtypes))}
    source = triton.compiler.ASTSource(plan.function, signature, plan.constants, hints)
    target = triton.backends.compiler.GPUTarget("cuda", sm, 32)
    options = {"num_warps": plan.warps, "num_stages": plan.stages, "enable_fp_fusion": True}
    return triton.compile(source, target=target, options=options)
