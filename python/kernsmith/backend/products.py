"""Chooses, for each matrix product and attention, between our kernel and PyTorch's library."""

import functools
import time
from collections import defaultdict

import torch
from torch.fx import Graph, Node

from kernsmith.backend import native
from kernsmith.backend.dequantization import dequantization_of, repeat_before
from kernsmith.backend.nodes import (
    bytes_of,
    device_of,
    first_operand,
    input_updates,
    traced_tensors,
)
from kernsmith.backend.options import Options
from kernsmith.backend.race import RULES, race
from kernsmith.backend.regions import device_name
from kernsmith.backend.roles import Role, Roles, is_product
from kernsmith.backend.surroundings import Surroundings, producers_of
from kernsmith.backend.translations import translate
from kernsmith.backend.writer import Writer

_UNMEASURED = (
    "Kernsmith's kernel is not known to be faster here, so PyTorch runs it. "
    'Use tune="now" to time both at fixed sizes, or fallback=False to run Kernsmith\'s.'
)
_MEASURED = (
    "Kernsmith's kernel was timed and was no faster than PyTorch's, so PyTorch runs it. "
    "Use fallback=False to run Kernsmith's."
)


def join_low_bit_layers(graph: Graph, roles: Roles) -> set[Node]:
    """Finds the products with a low-bit factor or experts. Each dequantises in its own region."""
    changing = set(map(first_operand, input_updates(graph)))
    low_bit = set()
    for product in sorted(filter(is_product, roles.having(Role.COMPUTED))):
        steps = {x for y in product.all_input_nodes for x in dequantization_of(y, changing).steps}
        producers = producers_of(product, roles, shared=steps)
        if _is_low_bit(product, producers, roles):
            low_bit.add(product)
            repeat_before(product, steps if steps <= producers else set(), roles)
    return low_bit


def _is_low_bit(product: Node, producers: set[Node], roles: Roles) -> bool:
    nodes = (x for node in (product, *producers) for x in node.all_input_nodes)
    tensors = (tensor for node in nodes for tensor in traced_tensors(node))
    if all(tensor.is_floating_point() and tensor.itemsize > 1 for tensor in tensors):
        return False  # Most products are spared the question.
    return _has_low_bit_product(_descriptor_of(product, producers, roles))


def _descriptor_of(product: Node, producers: set[Node], roles: Roles) -> str:
    writer = Writer(translate, roles.sources)
    for node in sorted(producers):
        writer.add(node)
    names = writer.add(product)
    return writer.text(names)


_has_low_bit_product = functools.lru_cache(maxsize=256)(native.has_low_bit_product)


def hand_products_over(roles: Roles, low_bit: set[Node], options: Options, seconds: float) -> None:
    """Under `tune="now"`, those with no stored choice share `seconds` of tuning, and then race."""
    equals: dict[str, list[Surroundings]] = defaultdict(list)
    for node, role in roles.of.items():
        if role is Role.COMPUTED and is_product(node):
            work = Surroundings(node, roles)
            equals[f"{device_of(node)}\n{work.signature}"].append(work)

    choices = {
        key: _Choice(work, work.product in low_bit, roles, options)
        for key, (work, *_) in equals.items()
    }
    unsettled = [choice for choice in choices.values() if choice.can_race()]
    deadline = time.monotonic() + seconds
    for done, choice in enumerate(unsettled):
        choice.settle((deadline - time.monotonic()) / (len(unsettled) - done))

    for key, choice in choices.items():
        if not choice.is_ours():
            for work in equals[key]:
                roles.hand_over(work.product, _UNMEASURED if choice.stored is None else _MEASURED)


class _Choice:
    def __init__(
        self, work: Surroundings, is_low_bit: bool, roles: Roles, options: Options
    ) -> None:
        self._work, self._roles, self._options = work, roles, options
        self._device = device_name(device_of(work.product), options)
        # These decide which of its kernels the library runs.
        library = f"{torch.__version__} {torch.backends.cuda.matmul.fp32_precision}"
        key = f"{RULES}\n{library}\n{work.signature}"
        self._row = native.Choice(key, self._device, options.db)
        self.stored = self._row.is_ours()
        self._by_default = is_low_bit or self._row.is_ours_by_default(
            _descriptor_of(work.product, set(), roles), options.reduce_overhead
        )

    def is_ours(self) -> bool:
        return self._by_default if self.stored is None else self.stored

    def can_race(self) -> bool:
        """The simulator's times are no match for a clock's, nor are one size's for another's."""
        is_timed = self._options.tune == "now" and self._device != "sim"
        return is_timed and self.stored is None and not self._work.varies()

    def settle(self, seconds: float) -> None:
        sources, cache_bytes = self._roles.sources, self._row.cache_bytes()
        if times := race(self._work, sources, self._options, seconds, cache_bytes):
            moved = sum(map(bytes_of, self._work.inputs))
            label = str(self._work.product.target)
            self.stored = self._row.settle(label, moved, self._by_default, *times)
