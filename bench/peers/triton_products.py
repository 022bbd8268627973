"""The suite's products and attention in Triton, with the tiles of a config of ours."""
# Kernels are in Triton's language, whose annotations are not Python's types.
# mypy: ignore-errors

import triton
import triton.language as tl
from triton_jobs import Plan, span

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def linear_int4(
    x,
    packed,
    scale,
    zero,
    y,
    BATCH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    GROUPS: tl.constexpr,
):
    lines, rows, places = span(64), tl.arange(0, ROWS)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((ROWS, 64), tl.float32)
    for group in range(GROUPS):
        at = lines[:, None] * GROUPS + group
        pairs = tl.load(packed + at * 64 + places)
        levels = tl.interleave(pairs & 15, pairs >> 4).to(y.dtype.element_ty) - 8
        weights = levels * tl.load(scale + at) + tl.load(zero + at)
        inputs = x + (rows * GROUPS + group) * 128 + tl.arange(0, 128)[None, :]
        total = tl.dot(tl.load(inputs, rows < BATCH, 0), tl.trans(weights), total)
    tl.store(y + rows * COLUMNS + lines[None, :], total, rows < BATCH)


@triton.jit
def gemm(
    x, weight, y, SIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
):
    rows, columns = span(ROWS), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    left = x + rows[:, None] * SIDE + tl.arange(0, DEPTH)[None, :]
    right = weight + columns[None, :] * SIDE + tl.arange(0, DEPTH)[:, None]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(0, SIDE, DEPTH):
        total = tl.dot(tl.load(left), tl.load(right), total, input_precision="ieee")
        left += DEPTH
        right += DEPTH
    tl.store(y + rows[:, None] * SIDE + columns[None, :], total)


@triton.jit
def attend(state, q, key, value, rows, begin, end, KEYS: tl.constexpr, MASKED: tl.constexpr):
    sums, greatest, total = state
    for first in range(begin, end, KEYS):
        keys = first + tl.arange(0, KEYS)
        places = keys[:, None] * 64 + tl.arange(0, 64)[None, :]
        scores = tl.dot(q, tl.trans(tl.load(key + places))) * (LOG2_E / 8)
        if MASKED:
            scores = tl.where(keys[None, :] <= rows[:, None], scores, -float("inf"))
        top = tl.maximum(greatest, tl.max(scores, 1))
        weights, fading = tl.exp2(scores - top[:, None]), tl.exp2(greatest - top)
        total, greatest = total * fading + tl.sum(weights, 1), top
        sums = tl.dot(weights.to(q.dtype), tl.load(value + places), sums * fading[:, None])
    return sums, greatest, total


@triton.jit
def prefill(query, key, value, y, LENGTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr):
    """Four heads share their keys, and only the tiles on the diagonal are masked."""
    rows, head, top = span(ROWS), tl.program_id(1), tl.program_id(0) * ROWS
    places = (head * LENGTH + rows[:, None]) * 64 + tl.arange(0, 64)[None, :]
    q, shared = tl.load(query + places), head // 4 * LENGTH * 64
    nothing = tl.zeros((ROWS,), tl.float32)
    state = tl.zeros((ROWS, 64), tl.float32), nothing - float("inf"), nothing
    state = attend(state, q, key + shared, value + shared, rows, 0, top, KEYS, False)
    state = attend(state, q, key + shared, value + shared, rows, top, top + ROWS, KEYS, True)
    sums, _, total = state
    tl.store(y + places, sums * tl.div_rn(1.0, total)[:, None])


def product_plan(job: str, shapes: list[tuple[int, ...]], config: dict[str, int]) -> Plan:
    if job == "linear_int4":
        (rows, _), (columns, groups, _) = shapes[:2]
        sizes = {"BATCH": rows, "ROWS": max(rows, 16), "COLUMNS": columns, "GROUPS": groups}
        return Plan(linear_int4, (columns // 64,), 4, sizes, stages=3)
    rows = config["rows"]
    if job == "prefill":
        _, heads, length, _ = shapes[0]
        tiles = {"LENGTH": length, "ROWS": rows, "KEYS": config["keys"]}
        return Plan(prefill, (length // rows, heads), min(rows // 16, 4), tiles, stages=2)
    side, columns = shapes[0][0], config["columns"]
    warps = rows // config["warp_rows"] * columns // config["warp_columns"]
    tiles = {"SIDE": side, "ROWS": rows, "COLUMNS": columns, "DEPTH": config["depth"]}
    return Plan(gemm, (side // rows, side // columns), warps, tiles, config["stages"])
