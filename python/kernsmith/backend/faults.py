"""Turns a GPU kernel's fault, such as a bad index, into PyTorch's device-side assertion.

The check is queued behind the kernels, so it fails the next synchronisation, in a replay too.
"""

import functools
from collections.abc import Callable

import torch
from torch.utils._python_dispatch import _disable_current_modes

_LONGEST_MESSAGE = 250  # What PyTorch's kernel takes.

Alarm = tuple[torch.Tensor, Callable[[], None]]


def alarm(device: torch.device, faults: list[str]) -> Alarm:
    """The word in which kernels report these faults, and a function that queues its check."""
    with _disable_current_modes():  # A graph is compiled among fake tensors.
        word = _fault_word(device)
        # A fault's number is small, so storing it clears the top byte.
        is_sound = word.view(torch.uint8)[-1]
    message = f"Kernsmith: {', or '.join(faults)}"[:_LONGEST_MESSAGE]
    return word, functools.partial(torch._assert_async, is_sound, message)


@functools.cache
def _fault_word(device: torch.device) -> torch.Tensor:
    """Never freed, since a captured graph may outlive its regions. Nor reset: a fault is final."""
    return torch.tensor([-1], dtype=torch.int32, device=device)
