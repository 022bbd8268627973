"""The backend's part of the extension module, and its types."""

# mypy: disable-error-code="empty-body"

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from kernsmith.backend.memory import Memory

__all__ = [
    "Choice",
    "OpSignature",
    "Region",
    "any_overlap",
    "compile_together",
    "has_low_bit_product",
    "may_fault",
    "op_names",
    "output_types",
]

if not TYPE_CHECKING:
    from kernsmith._core.torch import (
        Choice,
        OpSignature,
        Region,
        any_overlap,
        compile_together,
        has_low_bit_product,
        may_fault,
        op_names,
        output_types,
    )
else:

    def op_names() -> list[str]: ...
    def output_types(descriptor: str, /) -> list[tuple[str, list[int]]]:
        """Each output's dtype, and its shape at the opt sizes."""

    def any_overlap(arguments: Sequence[Any], written: list[int], /) -> bool:
        """Whether a tensor at one of those ascending positions shares memory with another."""

    def has_low_bit_product(descriptor: str, /) -> bool:
        """Whether one of its products dequantises a factor, is of integers, or has experts."""

    def may_fault(descriptor: str, /) -> bool:
        """Whether some inputs may put an index out of range, or divide an integer by zero."""

    class Choice:
        """The store's row that says who runs some work faster: we, or PyTorch's library."""

        def __init__(self, signature: str, device: str, db: str, /) -> None: ...
        def cache_bytes(self) -> int:
            """Of the device's last level."""

        def is_ours(self) -> bool | None: ...
        def is_ours_by_default(self, descriptor: str, reduce_overhead: bool, /) -> bool:
            """For a descriptor of one dense product or attention, until a race says otherwise."""

        def settle(
            self,
            label: str,
            bytes_moved: int,
            ours_by_default: bool,
            our_seconds: list[float],
            library_seconds: list[float],
            /,
        ) -> bool: ...

    class Compiled:
        """A program, until a region takes it over."""

    def compile_together(
        sources: list[tuple[str, str]], db: str, frozen: bool, callees: list[tuple[str, bytes]], /
    ) -> list[Compiled]:
        """Each descriptor for its device, side by side, and for the caller's thread count.

        `callees` has the users' kernels for the descriptors that they call, by name.
        """

    class OpSignature:
        """A descriptor as a custom op. Sizes may be symbolic."""

        json: str
        inputs: list[tuple[str, bool]]  # Each one's name, and whether it is updated.
        output_count: int
        has_test_data: bool  # Then its kernels are tuned at the sizes of that.
        free_dims: list[str]  # Those that the inputs' shapes do not give.
        is_callable: bool  # By another descriptor.

        def __init__(self, descriptor: bytes, kernels: bytes, /) -> None: ...
        def dims(self, shapes: Sequence[Any], free: Sequence[Any], /) -> dict[str, Any]: ...
        def outputs(
            self, shapes: Sequence[Any], free: Sequence[Any], /
        ) -> list[tuple[list[Any], list[Any], str]]:
            """Each one's shape, strides and dtype."""

    class Region:
        def __init__(
            self,
            program: Compiled,
            memory: Memory,
            output_dtypes: Sequence[torch.dtype],
            /,
        ) -> None: ...
        def __call__(self, *inputs_then_dims: torch.Tensor | int) -> tuple[torch.Tensor, ...]: ...
        def kernels(self) -> list[tuple[str, list[str], str, bool, str, str, list[str]]]:
            """Each kernel's kind, ops and config, and whether that is tuned."""

        def refresh(self) -> None:
            """Adopts the store's winners."""
