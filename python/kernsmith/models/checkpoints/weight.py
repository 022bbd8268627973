"""What every kind of checkpoint gives for a parameter."""

from collections.abc import Callable, Hashable, Mapping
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


def _as_stored(values: Tensor) -> Tensor:
    return values


AS_STORED = Code(_as_stored)


@dataclass(frozen=True)
class Weight:
    # By their names in the checkpoint. They come from its MappedFiles, and nothing reads them.
    stored: Mapping[str, Tensor]
    # From those to the values, in any dtype, and in any shape that keeps their order.
    dequantize: Code = AS_STORED
    is_quantized: bool = False
    # Whether row i of the values needs only row i of each stored tensor, for any count of rows.
    is_by_rows: bool = False
    # From a linear layer's input and the stored tensors to the left factor, such as a permutation.
    # For a stack of experts, each row of the input comes with its own expert's tensors.
    prepare_input: Code | None = None
    # The weights of its first and last output features, or of its even and odd ones, where those
    # are stored apart. Then they do the dequantising.
    parts: tuple["Weight", ...] = ()
    is_interleaved: bool = False

    @property
    def form(self) -> Hashable:
        """All but the names and the bytes of what is stored."""
        types = tuple((x.dtype, *x.shape) for x in self.stored.values())
        codes = self.dequantize, self.prepare_input, self.is_quantized, self.is_by_rows
        return types, codes, tuple(part.form for part in self.parts), self.is_interleaved


def gate_and_up(gate: Weight, up: Weight, *, is_interleaved: bool = False) -> Weight:
    """transformers holds the two projections of an expert as one."""
    return Weight({**gate.stored, **up.stored}, parts=(gate, up), is_interleaved=is_interleaved)
