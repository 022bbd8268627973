"""Runs other compilers' PTX on libkernsmith-sim.so through ctypes, with NumPy arguments."""

import ctypes

import numpy as np

ARCHITECTURES = (80, 75, 86, 89, 90, 100, 120)  # by device ordinal
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class SimulatorError(RuntimeError):
    pass


class Simulator:
    def __init__(self, build_dir, sm=80):
        self.library = ctypes.CDLL(str(build_dir / "lib/libkernsmith-sim.so"))
        self.library.kernsmithSimLastError.restype = ctypes.c_char_p
        self.device = ARCHITECTURES.index(sm)
        self.context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), self.device)

    def call(self, name, *arguments):
        status = getattr(self.library, name)(*arguments)
        if status != 0:
            message = self.library.kernsmithSimLastError().decode()
            raise SimulatorError(f"{name} returned {status}: {message}")

    def run(self, ptx, kernel, grid, block, *arguments, shared=0):
        """Arrays are copied to the device and back; NumPy scalars are passed by value."""
        self.call("cuCtxSetCurrent", self.context)
        try:
            function = self._load(ptx, kernel, shared)
            values = [self._upload(a) if isinstance(a, np.ndarray) else a for a in arguments]
            buffers = [ctypes.create_string_buffer(value.tobytes()) for value in values]
            pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
            shape = [*(*np.atleast_1d(grid), 1, 1)[:3], *(*np.atleast_1d(block), 1, 1)[:3]]
            self.call("cuLaunchKernel", function, *map(int, shape), shared, None, pointers, None)
            for array, address in zip(arguments, values, strict=True):
                if isinstance(array, np.ndarray):
                    device = ctypes.c_uint64(address)
                    self.call("cuMemcpyDtoH_v2", array.ctypes, device, _size(array))
        finally:
            self.call("cuDevicePrimaryCtxReset_v2", self.device)

    def _load(self, ptx, kernel, shared):
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        self.call("cuModuleGetFunction", ctypes.byref(function), module, kernel.encode())
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        return function

    def _upload(self, array):
        assert array.flags.c_contiguous
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), _size(array))
        self.call("cuMemcpyHtoD_v2", address, array.ctypes, _size(array))
        return np.uint64(address.value)


def _size(array):
    return ctypes.c_size_t(array.nbytes)
