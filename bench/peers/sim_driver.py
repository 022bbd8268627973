"""Runs other compilers' PTX on libkernsmith-sim.so through ctypes, with NumPy arguments."""

import ctypes
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ARCHITECTURES = (80, 75, 86, 89, 90, 100, 120)  # by device ordinal
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
INSTRUCTION_CLASSES = 14
TENSOR_MAP_BYTES = 128

Extent = int | tuple[int, ...]


@dataclass
class TensorMap:
    """A tiled map. `box` is in NumPy's order, and the rest have the driver's numbers."""

    array: NDArray[Any]
    box: tuple[int, ...]
    data_type: int
    swizzle: int


Argument = NDArray[Any] | np.generic | TensorMap


class SimulatorError(RuntimeError):
    pass


@dataclass
class Counters:
    instructions: dict[str, int]  # of warps, by class
    bank_conflicts: int
    sectors: dict[int, int]  # read or written, by the position of an array among the arguments


class _BufferCounters(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in ("address", "bytes", "reads", "read_sectors", "writes", "write_sectors")
    )


class _Counters(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_char_p),
        ("blocks", ctypes.c_uint64),
        ("resources", ctypes.c_uint32 * 4),
        ("occupancy", ctypes.c_double),
        ("warp_instructions", ctypes.c_uint64 * INSTRUCTION_CLASSES),
        ("lane_instructions", ctypes.c_uint64),
        ("shared_wavefronts", ctypes.c_uint64),
        ("bank_conflicts", ctypes.c_uint64),
        ("estimated_seconds", ctypes.c_double),
        ("buffer_count", ctypes.c_size_t),
        ("buffers", ctypes.POINTER(_BufferCounters)),
    )


class Simulator:
    def __init__(self, build_dir: Path, sm: int = 80) -> None:
        self.library = ctypes.CDLL(str(build_dir / "lib/libkernsmith-sim.so"))
        self.library.kernsmithSimLastError.restype = ctypes.c_char_p
        self.library.kernsmithSimInstructionClassName.restype = ctypes.c_char_p
        self.device = ARCHITECTURES.index(sm)
        self.context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), self.device)

    def call(self, name: str, *arguments: object) -> None:
        status = getattr(self.library, name)(*arguments)
        if status != 0:
            message = self.library.kernsmithSimLastError().decode()
            raise SimulatorError(f"{name} returned {status}: {message}")

    def run(
        self,
        ptx: str,
        kernel: str,
        grid: Extent,
        block: Extent,
        *arguments: Argument,
        shared: int = 0,
    ) -> Counters:
        """Arrays are copied to the device and back; NumPy scalars are passed by value."""
        self.call("cuCtxSetCurrent", self.context)
        try:
            function = self._load(ptx, kernel, shared)
            given = [a.array if isinstance(a, TensorMap) else a for a in arguments]
            arrays = {k: a for k, a in enumerate(given) if isinstance(a, np.ndarray)}
            addresses = {k: self._upload(array) for k, array in arrays.items()}
            values = [self._value(a, addresses.get(k)) for k, a in enumerate(arguments)]
            buffers = [ctypes.create_string_buffer(value.tobytes()) for value in values]
            pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
            shape = [*(*np.atleast_1d(grid), 1, 1)[:3], *(*np.atleast_1d(block), 1, 1)[:3]]
            self.call("cuLaunchKernel", function, *map(int, shape), shared, None, pointers, None)
            for k, array in arrays.items():
                source = ctypes.c_uint64(addresses[k])
                self.call("cuMemcpyDtoH_v2", array.ctypes, source, _size(array))
            return self._counters({address: k for k, address in addresses.items()})
        finally:
            self.call("cuDevicePrimaryCtxReset_v2", self.device)

    def _value(self, argument: Argument, address: int | None) -> NDArray[Any] | np.generic:
        if not isinstance(argument, TensorMap):
            return argument if address is None else np.uint64(address)
        room = np.zeros(2 * TENSOR_MAP_BYTES, np.uint8)
        encoded = room[-room.ctypes.data % TENSOR_MAP_BYTES :][:TENSOR_MAP_BYTES]
        array = argument.array
        self.call(
            "cuTensorMapEncodeTiled",
            encoded.ctypes,
            argument.data_type,
            array.ndim,
            ctypes.c_uint64(address or 0),
            np.array(array.shape[::-1], np.uint64).ctypes,
            np.array(array.strides[-2::-1], np.uint64).ctypes,
            np.array(argument.box[::-1], np.uint32).ctypes,
            np.ones(array.ndim, np.uint32).ctypes,
            *(0, argument.swizzle, 0, 0),
        )
        return encoded

    def _load(self, ptx: str, kernel: str, shared: int) -> ctypes.c_void_p:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        self.call("cuModuleGetFunction", ctypes.byref(function), module, kernel.encode())
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        return function

    def _upload(self, array: NDArray[Any]) -> int:
        assert array.flags.c_contiguous
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), _size(array))
        self.call("cuMemcpyHtoD_v2", address, array.ctypes, _size(array))
        return address.value

    def _counters(self, positions: dict[int, int]) -> Counters:
        launch = _Counters()
        self.call("kernsmithSimLastLaunch", self.device, ctypes.byref(launch))
        name_of = self.library.kernsmithSimInstructionClassName
        return Counters(
            {name_of(k).decode(): count for k, count in enumerate(launch.warp_instructions)},
            launch.bank_conflicts,
            {
                positions[buffer.address]: buffer.read_sectors + buffer.write_sectors
                for buffer in launch.buffers[: launch.buffer_count]
                if buffer.address in positions
            },
        )


def _size(array: NDArray[Any]) -> ctypes.c_size_t:
    return ctypes.c_size_t(array.nbytes)
