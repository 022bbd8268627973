"""Finds a program's tensors among a call's arguments."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from kernsmith._libraries import is_array, is_array_type
from kernsmith._options import kind_of

# The keys that lead to a value. Empty for one that is given by position.
Path = tuple[str, ...]


def match(
    role: str,
    names: tuple[str, ...],
    shape_tensors: Collection[str],
    args: tuple[Any, ...],
    named: Mapping[str, object],
) -> tuple[object, ...]:
    """Returns an array for each of the inputs or outputs, or a list of integers for a shape tensor.

    A value under keys goes to the tensor that they name, and the others fill the rest in order.
    `{"batch": {"mask": m}}` names "batch.mask", or else "mask".
    """
    # Most calls nest nothing, and need no search.
    flat, keyed = args, named
    if len(args) == 1 and not named:
        if type(args[0]) is dict:
            flat, keyed = (), args[0]
        elif type(args[0]) is tuple or (
            isinstance(args[0], tuple) and _fields_of(args[0]) == names
        ):
            flat = args[0]
    if len(flat) + len(keyed) == len(names):
        found = (*flat, *map(keyed.get, names[len(flat) :]))
        if all(map(is_array_type, map(type, found))):
            return found
    return _Search(role, names, shape_tensors).run(args, named)


class _Search:
    def __init__(self, role: str, names: Sequence[str], shape_tensors: Collection[str]) -> None:
        self._role = role
        self._names = names
        self._shape_tensors = shape_tensors
        self._found: dict[str, object] = {}
        self._unnamed: list[object] = []

    def run(self, args: Iterable[object], named: Mapping[str, object]) -> tuple[object, ...]:
        for value in (*args, named):
            self._visit(value, ())
        missing = [name for name in self._names if name not in self._found]
        if len(self._unnamed) > len(missing):
            given = len(self._found) + len(self._unnamed)
            raise TypeError(f"{self._summary()}, but was given {given}")
        if len(self._unnamed) < len(missing):
            raise TypeError(f"{self._role} {missing[len(self._unnamed)]!r} is missing")
        self._found.update(zip(missing, self._unnamed, strict=True))
        return tuple(self._checked(name, self._found[name]) for name in self._names)

    def _visit(self, value: Any, path: Path) -> None:
        name = self._name_at(path)
        if name is not None and (name in self._shape_tensors or not _is_container(value)):
            if name in self._found:
                raise TypeError(f"{self._role} {name!r} is given twice")
            self._found[name] = value
        elif _is_container(value) and (path or not self._is_shape_tensor(value)):
            for key, item in self._items(value, path):
                self._visit(item, path if key is None else (*path, key))
        elif path:
            raise TypeError(f"{'.'.join(path)!r} is no {self._role}: {self._summary()}")
        else:
            self._unnamed.append(value)

    def _items(self, container: Any, path: Path) -> Iterable[tuple[str | None, object]]:
        if isinstance(container, Mapping):
            return ((str(key), item) for key, item in container.items())
        fields = _fields_of(container)
        items = [getattr(container, field) for field in fields] if fields else container
        if fields and (path or self._is_named(container)):
            return zip(fields, items, strict=True)
        return ((str(k) if path else None, item) for k, item in enumerate(items))

    def _is_shape_tensor(self, container: object) -> bool:
        return bool(self._shape_tensors) and _are_sizes(container) and not self._is_named(container)

    def _is_named(self, record: object) -> bool:
        """Whether a record's fields are meant as names. If one is, all must be."""
        fields = _fields_of(record)
        return any(name.split(".")[0] in fields or name in fields for name in self._names)

    def _name_at(self, path: Path) -> str | None:
        for start in range(len(path)):
            if (name := ".".join(path[start:])) in self._names:
                return name
        return None

    def _checked(self, name: str, value: Any) -> object:
        if is_array(value):
            return value
        if name not in self._shape_tensors:
            raise TypeError(f"{self._role} {name!r} must be an array, not {kind_of(value)}")
        sizes = value if isinstance(value, tuple | list) else [value]
        if not _are_sizes(sizes):
            raise TypeError(f"{self._role} {name!r} must be an array or integers, not {value!r}")
        return [operator.index(size) for size in sizes]

    def _summary(self) -> str:
        return f"the program has {len(self._names)} {self._role}(s) ({', '.join(self._names)})"


def _fields_of(record: Any) -> tuple[str, ...]:
    """Of a named tuple or a dataclass."""
    if isinstance(record, tuple):
        return tuple(getattr(record, "_fields", ()))
    if not hasattr(type(record), "__dataclass_fields__"):
        return ()
    import dataclasses  # It is slow to import, and whoever made the record has done so.

    return tuple(field.name for field in dataclasses.fields(record))


def _is_container(value: object) -> bool:
    return not is_array(value) and (
        isinstance(value, Mapping | tuple | list) or bool(_fields_of(value))
    )


def _are_sizes(value: object) -> bool:
    """Whether it holds integers. An array has `__index__` too, but also a length."""
    return (
        isinstance(value, tuple | list)
        and len(value) > 0
        and all(hasattr(item, "__index__") and not hasattr(item, "__len__") for item in value)
    )
