"""What sampling does with a vocabulary's logits, untuned."""

from collections.abc import Callable
from functools import partial

import torch
from contest import EAGER, OURS, UNTUNED, Cases, Settings, Standing, compile_for
from timing import take_turns
from torch import Tensor

VOCABULARY = 128_000


def race(select: Callable[[Tensor], tuple[Tensor, Tensor]], settings: Settings) -> Standing:
    logits = torch.randn(1, VOCABULARY)
    works = {OURS: compile_for(UNTUNED, select, settings), EAGER: select}
    values, positions = works[OURS](logits)
    if not values.equal(select(logits)[0]) or not values.equal(logits.gather(1, positions)):
        raise SystemExit(f"{OURS} is wrong")
    return Standing(take_turns({name: partial(work, logits) for name, work in works.items()}))


def cases() -> Cases:
    yield "selection/topk/50", partial(race, lambda logits: logits.topk(50))
    yield "selection/topk/1000", partial(race, lambda logits: logits.topk(1000))
    yield "selection/sort/all", partial(race, lambda logits: logits.sort(descending=True))
