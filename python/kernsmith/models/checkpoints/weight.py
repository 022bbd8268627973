"""What every kind of checkpoint gives for a parameter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Code:
    """Plain tensor code. Equal ones are traced once, and a stored trace is found by their text.

    So `function` is a module's own, and all that varies is in `settings`, which hold no tensor.
    """

    function: Callable[..., Tensor]
    settings: tuple[tuple[str, Any], ...] = ()

    @staticmethod
    def of(function: Callable[..., Tensor], **settings: Any) -> "Code":
        return Code(function, tuple(settings.items()))

    def __call__(self, *tensors: Tensor) -> Tensor:
        return self.function(*tensors, **dict(self.settings))

    def __repr__(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}{self.settings}"


@dataclass(frozen=True)
class Weight:
    # By their names in the checkpoint. They are mapped from it, and nothing reads them.
    stored: Mapping[str, Tensor]
    # From those to the values, in any dtype, and in any shape that keeps their order.
    # Without it the one stored tensor holds the values.
    decode: Code | None = None
    is_quantized: bool = False
    # Whether row i of the values needs only row i of each stored tensor, for any count of rows.
    is_by_rows: bool = False
    # From a linear layer's input and the stored tensors to the left factor, such as a permutation.
    prepare_input: Code | None = None
