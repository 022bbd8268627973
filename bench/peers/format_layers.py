"""Linear layers over each real format, untuned, through `torch.compile`."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from contest import DTYPES, UNTUNED, Cases, Settings, Standing, check_norm, compile_for
from formats import FORMATS, PLAIN, Format
from timing import take_turns
from torch import Tensor

N, K = 3584, 4608
MANY_ROWS = 64
PLAIN_LAYER = "Plain 4-bit"
# PyTorch's bfloat16 product is slow on processors that lack instructions for it.
DEQUANTIZED_ONCE = {f"Dequantised to {name}": dtype for name, dtype in DTYPES.items()}


def untuned_layer(kind: Format, settings: Settings) -> Callable[..., Tensor]:
    return compile_for(UNTUNED, lambda *arguments: kind.linear(*arguments), settings)


def checked(who: str, kind: Format, work: "partial[Tensor]") -> "partial[Tensor]":
    """The work's arguments are the activations and then the stored tensors."""
    x, *stored = work.args
    check_norm(who, work(), kind.linear(x.double(), *stored))
    return work


def one_row(kind: Format, settings: Settings) -> Standing:
    x = torch.randn(1, K, dtype=torch.bfloat16)
    works = {
        who: checked(each.name, each, partial(untuned_layer(each, settings), x, *each.make(N, K)))
        for who, each in ((UNTUNED, kind), (PLAIN_LAYER, PLAIN))
    }
    stored = {who: sum(tensor.nbytes for tensor in work.args[1:]) for who, work in works.items()}
    return Standing(take_turns(works), stored)


def dequantized_once(kind: Format, dtype: torch.dtype, settings: Settings) -> Callable[..., Tensor]:
    """Each call writes the matrix, with our kernels, and PyTorch multiplies by it."""
    dequantize = compile_for(
        UNTUNED, lambda *s: kind.dequantize(*s).reshape(N, K).to(dtype), settings
    )
    return lambda x, *stored: F.linear(x.to(dtype), dequantize(*stored)).to(x.dtype)


def many_rows(kind: Format, settings: Settings) -> Standing:
    layers = {UNTUNED: untuned_layer(kind, settings)}
    layers |= {
        who: dequantized_once(kind, dtype, settings) for who, dtype in DEQUANTIZED_ONCE.items()
    }
    arguments = torch.randn(MANY_ROWS, K, dtype=torch.bfloat16), *kind.make(N, K)
    works = {who: checked(who, kind, partial(layer, *arguments)) for who, layer in layers.items()}
    return Standing(take_turns(works))


def cases() -> Cases:
    for family, race in (("formats", one_row), (f"formats{MANY_ROWS}", many_rows)):
        for name, kind in FORMATS.items():
            yield f"{family}/{name}", partial(race, kind)
