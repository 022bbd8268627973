"""Chooses, for each matrix product and attention, between our kernel and PyTorch's library."""

import time
from collections import defaultdict

import torch

from kernsmith.backend import native
from kernsmith.backend.nodes import bytes_of, device_of, traced_tensors
from kernsmith.backend.options import Options
from kernsmith.backend.race import race
from kernsmith.backend.regions import device_name
from kernsmith.backend.roles import Role, Roles, is_product
from kernsmith.backend.surroundings import Surroundings
from kernsmith.backend.translations import translate
from kernsmith.backend.writer import Writer

_UNMEASURED = "PyTorch's library has it until ours is measured faster"
_MEASURED = "PyTorch's library was measured beside ours, and kept it"


def hand_products_over(roles: Roles, options: Options, seconds: float) -> None:
    """Under `tune="now"`, those with no stored choice share `seconds` of tuning, and then race."""
    equals: dict[str, list[Surroundings]] = defaultdict(list)
    for node, role in roles.of.items():
        if role is Role.COMPUTED and is_product(node):
            work = Surroundings(node, roles)
            equals[f"{device_of(node)}\n{work.signature}"].append(work)

    choices = {key: _Choice(works[0], roles, options) for key, works in equals.items()}
    unsettled = [choice for choice in choices.values() if choice.can_race()]
    deadline = time.monotonic() + seconds
    for done, choice in enumerate(unsettled):
        choice.settle((deadline - time.monotonic()) / (len(unsettled) - done))

    for key, choice in choices.items():
        if not choice.is_ours():
            for work in equals[key]:
                roles.hand_over(work.product, _UNMEASURED if choice.stored is None else _MEASURED)


class _Choice:
    def __init__(self, work: Surroundings, roles: Roles, options: Options) -> None:
        self._work, self._roles, self._options = work, roles, options
        self._device = device_name(device_of(work.product), options)
        # These decide which of its kernels the library runs.
        library = f"{torch.__version__} {torch.backends.cuda.matmul.fp32_precision}"
        self._row = native.Choice(f"{library}\n{work.signature}", self._device, options.db)
        self.stored = self._row.is_ours()

    def is_ours(self) -> bool:
        return self._is_low_bit() if self.stored is None else self.stored

    def can_race(self) -> bool:
        """The simulator's times are no match for a clock's, nor are one size's for another's."""
        is_timed = self._options.tune == "now" and self._device != "sim"
        return is_timed and self.stored is None and not self._work.varies()

    def settle(self, seconds: float) -> None:
        if times := race(self._work, self._options, seconds):
            moved = sum(map(bytes_of, self._work.inputs))
            label = str(self._work.product.target)
            self.stored = self._row.settle(label, moved, self._is_low_bit(), *times)

    def _is_low_bit(self) -> bool:
        nodes = (x for node in self._work.producers for x in node.all_input_nodes)
        tensors = (tensor for node in nodes for tensor in traced_tensors(node))
        if all(tensor.is_floating_point() and tensor.itemsize > 1 for tensor in tensors):
            return False
        writer = Writer(translate, self._roles.sources, inlined=self._work.producers)
        names = writer.add(self._work.product)
        return native.decodes_a_factor(writer.text([names] if isinstance(names, str) else names))
