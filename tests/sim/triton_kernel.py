"""Compiles Triton's kernels without a GPU, and runs them on the simulator."""

import re

import numpy as np
import pytest
from sim_driver import Simulator, TensorMap

triton = pytest.importorskip("triton")


class Kernel:
    """A compiled Triton function. Arguments typed with a trailing ! are multiples of 16."""

    def __init__(self, build_dir, function, types, sm=80, warps=4, **constants):
        self.types = types.split()
        signature = {
            name: t.rstrip("!") for name, t in zip(function.arg_names, self.types, strict=False)
        }
        signature |= dict.fromkeys(constants, "constexpr")
        hints = {
            (i,): [["tt.divisibility", 16]] for i, t in enumerate(self.types) if t.endswith("!")
        }
        source = triton.compiler.ASTSource(function, signature, constants, hints)
        target = triton.backends.compiler.GPUTarget("cuda", sm, 32)
        options = {"num_stages": 3, "num_warps": warps}
        compiled = triton.compile(source, target=target, options=options)
        self.ptx, self.metadata = compiled.asm["ptx"], compiled.metadata
        self.simulator = Simulator(build_dir, sm)

    def drop(self, pattern):
        """Removes every line of PTX in which `pattern` is found."""
        self.ptx, count = re.subn(f"^.*(?:{pattern}).*$", "", self.ptx, flags=re.MULTILINE)
        assert count > 0

    def __call__(self, grid, *arguments):
        metadata = self.metadata
        scratch = np.zeros(np.prod(grid) * metadata.global_scratch_size + 1, np.uint8)
        arguments = (*self._with_tensor_maps(arguments), scratch, np.uint64(0))
        threads = 32 * metadata.num_warps
        self.simulator.run(
            self.ptx, metadata.name, grid, threads, *arguments, shared=metadata.shared
        )

    def _with_tensor_maps(self, arguments):
        """A descriptor is passed as the map that the compiler asks for, a shape and strides."""
        from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST

        maps = iter(self.metadata.tensordesc_meta or ())
        for kind, argument in zip(self.types, arguments, strict=True):
            if not kind.startswith("tensordesc"):
                yield argument
                continue
            wanted = next(maps)
            data_type = TMA_DTYPE_DEVICE_TO_HOST[wanted["elem_type"]]
            yield TensorMap(argument, wanted["block_size"], data_type, wanted["swizzle"])
            yield from map(np.int32, argument.shape)
            yield from (np.int64(stride // argument.itemsize) for stride in argument.strides)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def expected_softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)
