"""The names of an exported program's tensors and dims, from those that its author gave."""

import inspect
from collections import namedtuple
from collections.abc import Iterator
from typing import Any

from torch.nn import Module
from torch.utils._pytree import TreeSpec


class Namespace:
    """A descriptor has one for everything, where Python has one for each function and object."""

    def __init__(self) -> None:
        self._taken = {"inf", "nan"}

    def claim(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def input_names(module: Module, call: TreeSpec) -> list[str]:
    """For the leaves of `(args, kwargs)`: "x", "batch.mask", "pair.0"."""
    args, kwargs = call.children()
    parameters = inspect.signature(module.forward).parameters.values()
    named = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    rest = next((x.name for x in parameters if x.kind is x.VAR_POSITIONAL), "args")
    keys = [*named, *(f"{rest}.{k}" for k in range(args.num_children))]
    pairs = (*zip(keys, args.children(), strict=False), *_items(kwargs))
    return [name for key, tree in pairs for name in _paths(key, tree)]


def output_names(result: TreeSpec) -> list[str]:
    """A field's own name, and else "output" or "output.0"."""
    if result.is_leaf() or any(not key.isidentifier() for key, _ in _items(result)):
        return list(_paths("output", result))
    return [name for key, tree in _items(result) for name in _paths(key, tree)]


def _paths(name: str, tree: TreeSpec) -> Iterator[str]:
    if tree.is_leaf():
        yield name
    for key, child in _items(tree):
        yield from _paths(f"{name}.{key}", child)


def _items(tree: TreeSpec) -> list[tuple[str, TreeSpec]]:
    keys: Any = tree.context
    if tree.type is namedtuple:
        keys = keys._fields
    elif isinstance(keys, list) and keys and isinstance(keys[0], list):  # A dataclass's.
        keys = keys[0]
    if not isinstance(keys, list | tuple) or len(keys) != tree.num_children:
        keys = range(tree.num_children)
    return list(zip(map(str, keys), tree.children(), strict=True))
