"""Guards a function that updates its inputs against calls in which they overlap.

AOTAutograd assumes that every call's inputs alias as those of the traced call did, at the same
offsets. Nothing inside it can tell when they do not, so such calls run Dynamo's graph eagerly.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from kernsmith.backend import native

Function = Callable[..., Any]


class Updates:
    """Which of a function's arguments it writes."""

    def __init__(self, traced: Sequence[Any], updated: Sequence[bool]) -> None:
        """`updated` has an entry for each input as AOTAutograd counts them."""
        self._has_wrappers = any(map(is_traceable_wrapper_subclass, traced))
        self.has_fixed_offsets = False
        if any(updated) and (self._has_wrappers or len(updated) != len(traced)):
            # It unwrapped some arguments, or merged some that alias, so any may be the one.
            tensors = list(_unwrapped(traced))
            updated = [True] * len(tensors)
            self.has_fixed_offsets = _share_storage(tensors)
        self.written = [index for index, is_updated in enumerate(updated) if is_updated]

    def guard(self, compiled: Function, eager: Function) -> Function:
        written, has_wrappers = self.written, self._has_wrappers

        def guarded(*arguments: Any) -> Any:
            tensors = list(_unwrapped(arguments)) if has_wrappers else arguments
            return (eager if native.any_overlap(tensors, written) else compiled)(*arguments)

        return eager if self.has_fixed_offsets else guarded if written else compiled


def _share_storage(arguments: Iterable[Any]) -> bool:
    tensors = [x for x in arguments if isinstance(x, torch.Tensor) and x.layout == torch.strided]
    return len({x.untyped_storage()._cdata for x in tensors}) < len(tensors)


def _unwrapped(arguments: Iterable[Any]) -> Iterator[Any]:
    for argument in arguments:
        if is_traceable_wrapper_subclass(argument):
            names, _ = argument.__tensor_flatten__()
            yield from _unwrapped(getattr(argument, name) for name in names)
        else:
            yield argument
