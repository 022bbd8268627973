"""What the suites that run beside PyTorch and llama.cpp share."""

import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

OURS, UNTUNED, INDUCTOR, EAGER = "Kernsmith", "Untuned", "Inductor", "Eager"
LLAMA_CPP, PLAIN_READ = "llama.cpp", "A plain read of the weights"
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass
class Settings:
    stores: Path  # A folder.
    budget: float  # Seconds of tuning for one kernel.


@dataclass
class Standing:
    """The figures of one case, by contender."""

    seconds: dict[str, float]
    memory: dict[str, int] = field(default_factory=dict)
    divergence: dict[str, float] = field(default_factory=dict)

    def speed_up(self, *peers: str) -> float:
        """Over the fastest of these, or of all that are not ours."""
        names = peers or self.seconds.keys() - {OURS, UNTUNED}
        return min(self.seconds[name] for name in names) / self.seconds[OURS]


# A case's name is a path, such as "large/softmax/float32/4096x4096".
Cases = Iterator[tuple[str, Callable[[Settings], Standing]]]


def compile_for(
    contender: str, function: Callable[..., Any], settings: Settings, kernels: int = 1
) -> Callable[..., Any]:
    if contender == EAGER:
        return function
    ours: dict[str, Any] = {
        OURS: {"tune": "now", "budget": kernels * settings.budget, "db": settings.stores / "tuned"},
        UNTUNED: {"tune": "frozen", "db": settings.stores / "untuned"},
    }
    backend, options = ("kernsmith", ours[contender]) if contender in ours else ("inductor", None)
    return torch.compile(
        with_own_code(function), backend=backend, options=options, fullgraph=True, dynamic=False
    )


def with_own_code(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keeps guards with the code, and would try one backend's on another's calls."""
    return types.FunctionType(
        function.__code__.replace(), function.__globals__, closure=function.__closure__
    )


def check_norm(who: str, result: Tensor, expected: Tensor) -> None:
    """For long sums, of which a single element may cancel to nothing."""
    error = float((result.double() - expected).norm() / expected.double().norm())
    if not error < (1e-5 if result.dtype == torch.float32 else 1e-2):
        raise SystemExit(f"{who} is wrong: its relative error is {error:.3g}")
