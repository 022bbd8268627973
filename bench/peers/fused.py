"""Single fused kernels through `torch.compile`, at round and awkward sizes."""

from collections.abc import Iterable
from functools import partial

import torch
from contest import DTYPES, EAGER, INDUCTOR, OURS, UNTUNED, Cases, Settings, Standing, compile_for
from timing import memory_growth, take_turns
from torch import Tensor
from torch_jobs import JOBS, Job, check, unpack

# Whole bytes hold any width of field, since the rows are a multiple of 8.
UNPACK_SIZES = [(4096, 4096), (4088, 4099)]
SIZES = {"large": [(4096, 4096), (4093, 4099)], "small": [(64, 1024), (61, 1027)]}
# The ranks of each job's inputs.
RANKS = {
    "bias_gelu": (2, 1),
    "swiglu": (2, 2),
    "softmax": (2,),
    "layer_norm": (2, 1, 1),
    "residual_rms_norm": (2, 2, 1),
    "column_sum": (2,),
    "transpose": (2,),
}


def race(job: Job, inputs: list[Tensor], names: Iterable[str], settings: Settings) -> Standing:
    works = {name: partial(compile_for(name, job, settings), *inputs) for name in names}
    expected = job(*inputs)
    for work in works.values():
        check(work(), expected)
    return Standing(take_turns(works))


def race_unpack(bits: int, rows: int, columns: int, settings: Settings) -> Standing:
    packed = torch.randint(256, (rows * columns * bits // 8,), dtype=torch.uint8)
    names = (OURS, UNTUNED, INDUCTOR)
    return race(lambda packed: unpack(bits, packed, columns), [packed], names, settings)


def inputs_of(job: str, dtype: torch.dtype, size: tuple[int, int]) -> list[Tensor]:
    return [torch.randn(size[-rank:], dtype=dtype) for rank in RANKS[job]]


def race_job(job: str, dtype: torch.dtype, size: tuple[int, int], settings: Settings) -> Standing:
    return race(JOBS[job], inputs_of(job, dtype, size), (OURS, UNTUNED, INDUCTOR, EAGER), settings)


def grow(job: str, settings: Settings) -> Standing:
    """Our default kernel at an awkward size, and at ten times its rows."""
    rows, columns = SIZES["large"][1]
    compiled = compile_for(UNTUNED, JOBS[job], settings)
    works = {}
    for times in (1, 10):
        inputs = inputs_of(job, torch.float32, (times * rows, columns))
        check(compiled(*inputs), JOBS[job](*inputs))
        works[f"{times}x"] = partial(compiled, *inputs), sum(x.nbytes for x in inputs)
    return Standing(
        take_turns({name: work for name, (work, _) in works.items()}),
        {name: held + memory_growth(work) for name, (work, held) in works.items()},
    )


def cases() -> Cases:
    for bits in range(2, 9):
        for rows, columns in UNPACK_SIZES:
            yield f"unpack/{bits}/{rows}x{columns}", partial(race_unpack, bits, rows, columns)
    for family, sizes in SIZES.items():
        for job in RANKS:
            for name, dtype in DTYPES.items():
                for size in sizes:
                    path = f"{family}/{job}/{name}/{size[0]}x{size[1]}"
                    yield path, partial(race_job, job, dtype, size)
    for job in RANKS:
        yield f"growth/{job}", partial(grow, job)
