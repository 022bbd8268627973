"""A small CUDA array library on the simulator, which speaks DLPack as its specification says."""

import contextlib
import ctypes
import functools
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p

import kernsmith
import numpy as np
from numpy.lib.array_utils import byte_bounds

CUDA = 2
KINDS = "iuf???b"  # By DLPack's type code.


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
CAPSULE_NAME = b"dltensor_versioned"


@functools.cache
def driver():
    library = ctypes.CDLL(kernsmith.__path__[0] + "/libkernsmith-sim.so")
    library.kernsmithSimLastError.restype = c_char_p
    context = c_void_p()
    library.cuInit(0)
    library.cuDevicePrimaryCtxRetain(byref(context), 0)
    library.cuCtxSetCurrent(context)
    return library


def call(name, *arguments):
    assert getattr(driver(), name)(*arguments) == 0, driver().kernsmithSimLastError()


def create(function, *arguments):
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle.value


class Stream:
    """It does not follow the default stream. The simulator runs its work only when waited for."""

    def __init__(self):
        self.ptr = create("cuStreamCreate", 1)

    def synchronize(self):
        call("cuStreamSynchronize", c_void_p(self.ptr))

    @contextlib.contextmanager
    def capturing(self):
        """Gives a list that ends up holding a function, which replays the graph."""
        replay = []
        call("cuStreamBeginCapture_v2", c_void_p(self.ptr), 0)
        try:
            yield replay
        finally:
            graph = c_void_p()
            call("cuStreamEndCapture", c_void_p(self.ptr), byref(graph))
        runnable = c_void_p(create("cuGraphInstantiateWithFlags", graph, c_uint64(0)))
        replay.append(lambda: call("cuGraphLaunch", runnable, c_void_p(self.ptr)))


class SimArray:
    def __init__(self, address, shape, strides, dtype, owner=None):
        """Strides are in bytes."""
        self.address, self.shape, self.strides = address, tuple(shape), tuple(strides)
        self.dtype, self.owner = np.dtype(dtype), owner
        self.ordinal = 0
        self.producer = None  # The stream with work on it that a consumer must wait for.
        self._exported = []

    @classmethod
    def of(cls, array):
        """A copy of a NumPy view, with its strides and its alignment."""
        low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        start = create("cuMemAlloc_v2", c_size_t(high - low + 256)) + low % 256
        if array.size:
            call("cuMemcpyHtoD_v2", c_uint64(start), c_void_p(low), c_size_t(high - low))
            call("cuStreamSynchronize", None)
        return cls(start + array.ctypes.data - low, array.shape, array.strides, array.dtype)

    def numpy(self):
        """What it holds now. It waits for the default stream only."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        reaches = [(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        image = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
        call("cuMemcpyDtoH_v2", image.ctypes, c_uint64(self.address - before), c_size_t(image.size))
        return np.ndarray(self.shape, self.dtype, image, before, self.strides)

    def fill_later(self, byte, stream):
        size = c_size_t(int(np.prod(self.shape)) * self.dtype.itemsize)
        call("cuMemsetD8Async", c_uint64(self.address), byte, size, c_void_p(stream.ptr))
        self.producer = stream

    def __dlpack_device__(self):
        return CUDA, self.ordinal

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream != 0, "the specification forbids it"
        if self.producer and stream not in (-1, self.producer.ptr):
            event = c_void_p(create("cuEventCreate", 0))
            call("cuEventRecord", event, c_void_p(self.producer.ptr))
            call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        sizes = c_int64 * len(self.shape)
        size = self.dtype.itemsize
        tensor = Tensor(
            data=self.address - self.address % 256,
            byte_offset=self.address % 256,
            device=self.__dlpack_device__(),
            ndim=len(self.shape),
            code=KINDS.index(self.dtype.kind),
            bits=8 * size,
            lanes=1,
            shape=sizes(*self.shape),
            strides=sizes(*(stride // size for stride in self.strides)),
        )
        self._exported.append(Versioned(version=(1, 1), tensor=tensor))
        return new_capsule(ctypes.addressof(self._exported[-1]), CAPSULE_NAME, None)

    @classmethod
    def from_dlpack(cls, array):
        assert array.__dlpack_device__() == (CUDA, 0)
        capsule = array.__dlpack__(stream=1, max_version=(1, 1))
        tensor = Versioned.from_address(capsule_pointer(capsule, CAPSULE_NAME)).tensor
        dtype = np.dtype(f"{KINDS[tensor.code]}{tensor.bits // 8}")
        strides = [stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim]]
        address = tensor.data + tensor.byte_offset
        return cls(address, tensor.shape[: tensor.ndim], strides, dtype, capsule)
