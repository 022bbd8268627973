"""Finds and checks the tensors that stand for one parameter, and hands them to its dequantiser."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from kernsmith.models.checkpoints.weight import Code, Weight

Settings = Mapping[str, Any]
Choice = TypeVar("Choice")

FLOATS = torch.float32, torch.float16, torch.bfloat16
FLOAT8 = torch.float8_e4m3fn, torch.float8_e5m2
WORDS, BYTES = (torch.int32,), (torch.uint8,)


def one_of(known: Collection[Choice], settings: Settings, key: str, default: Any = None) -> Choice:
    value = default if settings.get(key) is None else settings[key]
    for choice in known:
        if choice == (value.lower() if isinstance(value, str) else value):
            return choice
    raise ValueError(
        f"the checkpoint's quantization_config has the {key} {value!r}; "
        f"Kernsmith reads {', '.join(map(str, known))}"
    )


def group_size(settings: Settings, k: int, default: int | None = None) -> int:
    size = settings.get("group_size", default)
    if not isinstance(size, int) or size == 0 or size < -1:
        raise ValueError(f"the checkpoint's quantization_config has the group_size {size!r}")
    return k if size == -1 else size


def block_size(settings: Settings, key: str) -> tuple[int, int]:
    match settings.get(key):
        case [int(rows), int(columns)] if min(rows, columns) > 0:
            return rows, columns
    raise ValueError(f"the checkpoint's quantization_config has the {key} {settings.get(key)!r}")


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


class Layer:
    """Each tensor that is taken has a role, which is its name among a dequantiser's parameters."""

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        parameter: str,
        shape: tuple[int, ...],
        keeps_order: bool,
    ) -> None:
        self.tensors, self.shape = tensors, shape
        self.keeps_order = keeps_order  # Even where it changes nothing.
        self.name = parameter.removesuffix(".weight")
        self._stored: dict[str, Tensor] = {}
        self._roles: list[str] = []

    @property
    def matrix(self) -> tuple[int, int]:
        """N and K."""
        if len(self.shape) != 2:
            raise ValueError(f"{self.name} is quantised, and its shape {self.shape} is no matrix's")
        return self.shape[0], self.shape[1]

    def has(self, *suffixes: str) -> bool:
        return any(self.name + suffix in self.tensors for suffix in suffixes)

    def has_codes(self) -> bool:
        """Whether the tensor under the parameter's own name needs a scale to mean anything."""
        return self.has(".weight") and self[".weight"].itemsize == 1

    def __getitem__(self, suffix: str) -> Tensor:
        if not self.has(suffix):
            raise ValueError(f"the checkpoint lacks the tensor {self.name}{suffix}")
        return self.tensors[self.name + suffix]

    def checked(self, suffix: str, shape: Sequence[int], dtypes: Sequence[torch.dtype]) -> Tensor:
        """Makers differ in whether they keep dimensions of size 1."""
        tensor = self[suffix]
        if tensor.dtype not in dtypes or list(tensor.squeeze().shape) != [
            n for n in shape if n != 1
        ]:
            raise ValueError(
                f"the tensor {self.name}{suffix} is {tensor.dtype} {list(tensor.shape)}, where the "
                f"config implies {' or '.join(map(str, dtypes))} {list(shape)}"
            )
        return tensor.view(tuple(shape))

    def take(
        self, role: str, suffix: str, shape: Sequence[int], dtypes: Sequence[torch.dtype]
    ) -> None:
        self.add(role, suffix, self.checked(suffix, shape, dtypes))

    def add(self, role: str, suffix: str, tensor: Tensor) -> None:
        self._stored[self.name + suffix] = tensor
        self._roles.append(role)

    def take_order(self, suffix: str, group: int) -> bool:
        """With act-order, a tensor gives each column's group. Sorting the columns by it, and the
        input with them, makes the groups regular. False if they are so already."""
        if not self.has(suffix):
            return False
        _, k = self.matrix
        groups = self.checked(suffix, [k], [torch.int32, torch.int64])
        regular = torch.arange(k, dtype=groups.dtype, device=groups.device) // group
        if torch.equal(groups, regular) and not self.keeps_order:
            return False
        in_order, order = groups.sort(stable=True)
        if not torch.equal(in_order, regular):
            raise ValueError(f"the tensor {self.name}{suffix} does not make groups of {group}")
        self.add("order", f"{suffix}_order", order.int())
        return True

    def weight(self, dequantize: Code, prepare_input: Code | None = None) -> Weight:
        """The first parameter of `prepare_input` is `x`."""
        return Weight(
            self._stored,
            _by_role(dequantize, self._roles),
            is_quantized=True,
            prepare_input=prepare_input and _by_role(prepare_input, ["x", *self._roles]),
        )


def _by_role(code: Code, roles: Sequence[str]) -> Code:
    wanted = inspect.signature(code.function).parameters
    places = tuple((role, at) for at, role in enumerate(roles) if role in wanted)
    return Code.of(_call, code=code, places=places)


def _call(*tensors: Tensor, code: Code, places: tuple[tuple[str, int], ...]) -> Tensor:
    return code.function(**{role: tensors[at] for role, at in places}, **dict(code.settings))
