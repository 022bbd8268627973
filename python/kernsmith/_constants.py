"""What can be known of the arrays that are given as constants."""

import mmap
import sys
from collections.abc import Mapping
from typing import Any

from kernsmith._libraries import is_array
from kernsmith._options import kind_of

# A name, an array, whether that can never change, and whether it lies in a mapped file.
GivenConstant = tuple[str, object, bool, bool]
# What a program has kept of its constants.
ConstantImage = tuple[object, ...]


def given_constants(constants: Mapping[str, object] | None) -> list[GivenConstant]:
    if not isinstance(constants, Mapping | None):
        raise TypeError(f"constants must be a dict of arrays, not {kind_of(constants)}")
    given = []
    for name, array in (constants or {}).items():
        if not is_array(array):
            raise TypeError(f"constant {name!r} must be an array, not {kind_of(array)}")
        root = _read_only_root(array)
        given.append((str(name), array, root is not None, isinstance(root, mmap.mmap)))
    return given


def _read_only_root(array: Any) -> object:
    """What owns a NumPy array's memory, if that and every view on the way to it is read-only."""
    numpy = sys.modules.get("numpy")
    # Other arrays are converted first.
    if numpy is None or not isinstance(array, numpy.ndarray) or not array.dtype.isnative:
        return None
    if any(stride % array.itemsize for stride in array.strides):
        return None
    while isinstance(array, numpy.ndarray | memoryview):
        if isinstance(array, memoryview):
            array = array.obj
        elif array.flags.writeable:
            return None
        elif array.base is None:
            return array
        else:
            array = array.base
    if not isinstance(array, bytes | mmap.mmap):
        return None
    with memoryview(array) as memory:
        return array if memory.readonly else None
