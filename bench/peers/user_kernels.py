"""A user's CPU kernel: what tuning gains, and what a call costs beside a generated kernel's."""

from functools import partial
from pathlib import Path

import kernsmith
import torch
from contest import OURS, UNTUNED, Cases, Settings, Standing, check_norm
from timing import take_turns

GENERATED = "Generated"
EXAMPLE = Path(__file__).parents[2] / "examples/kernels/distances.json"
KERNELS = [EXAMPLE.with_suffix(".kernel.json")]


def race(m: int, n: int, settings: Settings) -> Standing:
    tuned, untuned = settings.stores / "tuned", settings.stores / "untuned"
    for kernels in (KERNELS, []):
        dims, budget = {"m": m, "n": n}, 3 * settings.budget
        kernsmith.tune(EXAMPLE, kernels=kernels, device="cpu", db=tuned, dims=dims, budget=budget)
    compile_frozen = partial(kernsmith.compile, EXAMPLE, device="cpu", frozen=True)
    programs = {
        OURS: compile_frozen(kernels=KERNELS, db=tuned),
        UNTUNED: compile_frozen(kernels=KERNELS, db=untuned),
        GENERATED: compile_frozen(db=tuned),
    }

    queries, points = torch.rand(m, 64, device="cpu"), torch.rand(64, n, device="cpu")
    expected = torch.cdist(queries.double(), points.double().T, p=1)
    arrays, out = (queries.numpy(), points.numpy()), expected.float().numpy()
    works = {name: partial(program, *arrays, out=out) for name, program in programs.items()}
    for name, work in works.items():
        out.fill(0)
        check_norm(name, torch.from_numpy(work()), expected)
        if programs[name].fallbacks:
            raise SystemExit(f"{name} ran generated code")
    return Standing(take_turns(works))


def cases() -> Cases:
    yield "own/distances/512x2048", partial(race, 512, 2048)
    yield "own/call/1x8", partial(race, 1, 8)
