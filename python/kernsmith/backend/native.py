"""The backend's part of the extension module, and its types."""

# mypy: disable-error-code="empty-body"

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from kernsmith.backend.memory import Memory

__all__ = ["Region", "any_overlap", "op_names", "output_types"]

if not TYPE_CHECKING:
    from kernsmith._core.torch import Region, any_overlap, op_names, output_types
else:

    def op_names() -> list[str]: ...
    def output_types(descriptor: str, /) -> list[tuple[str, list[int]]]:
        """Each output's dtype, and its shape at the opt sizes."""

    def any_overlap(arguments: Sequence[Any], written: list[int], /) -> bool:
        """Whether a tensor at one of those positions shares memory with another argument."""

    class Region:
        def __init__(
            self,
            descriptor: str,
            device: str,
            db: str,
            frozen: bool,
            memory: Memory,
            output_dtypes: Sequence[torch.dtype],
            /,
        ) -> None: ...
        def __call__(self, *inputs_then_dims: torch.Tensor | int) -> tuple[torch.Tensor, ...]: ...
        def kernels(self) -> list[tuple[str, list[str], str, bool]]:
            """Each kernel's skeleton, ops and config, and whether that is tuned."""

        def refresh(self) -> None:
            """Adopts the store's winners."""
