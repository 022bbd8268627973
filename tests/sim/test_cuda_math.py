"""CUDA's math functions, conversions and intrinsics agree with NumPy and PyTorch."""

import math

import numpy as np
import pytest
from cuda_toolkit import nvrtc
from sim_driver import Simulator

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

COUNT = 4096
HEADERS = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#include <cuda_fp8.h>\n"


class Expressions:
    """Each expression, over x, y and z of one C type, as a kernel of one module."""

    def __init__(self, build_dir, c_type, expressions, sm=80, options=(), prelude=""):
        self.names = {text: f"kernel{i}" for i, text in enumerate(expressions)}
        kernels = [
            f"""extern "C" __global__ void {name}(const {c_type}* in, {c_type}* out) {{
                  const int i = blockIdx.x * blockDim.x + threadIdx.x, n = gridDim.x * blockDim.x;
                  const {c_type} x = in[i], y = in[n + i], z = in[2 * n + i];
                  out[i] = {text};
                }}"""
            for text, name in self.names.items()
        ]
        self.ptx = nvrtc(prelude + "\n".join(kernels), sm, *options)
        self.simulator = Simulator(build_dir, sm)

    def __call__(self, text, inputs):
        out = np.zeros_like(inputs[0])
        self.simulator.run(self.ptx, self.names[text], out.size // 128, 128, inputs, out)
        return out


def special(name):
    return lambda x: getattr(torch.special, name)(torch.from_numpy(x)).numpy()


# Each function's reference, and an error in ulps that the CUDA Programming Guide allows it.
UNARY = {
    "sin": (np.sin, 2), "cos": (np.cos, 2), "tan": (np.tan, 4), "asin": (np.arcsin, 4),
    "acos": (np.arccos, 3), "atan": (np.arctan, 2), "sinh": (np.sinh, 3), "cosh": (np.cosh, 2),
    "tanh": (np.tanh, 2), "asinh": (np.arcsinh, 3), "acosh": (np.arccosh, 4),
    "atanh": (np.arctanh, 3), "exp": (np.exp, 2), "exp2": (np.exp2, 2), "expm1": (np.expm1, 1),
    "log": (np.log, 1), "log2": (np.log2, 1), "log10": (np.log10, 2), "log1p": (np.log1p, 1),
    "cbrt": (np.cbrt, 1), "rsqrt": (lambda x: 1 / np.sqrt(x), 2), "erf": (special("erf"), 2),
    "erfc": (np.vectorize(math.erfc), 5), "erfinv": (special("erfinv"), 8), "sqrt": (np.sqrt, 0),
    "floor": (np.floor, 0), "ceil": (np.ceil, 0), "trunc": (np.trunc, 0), "rint": (np.rint, 0),
}  # fmt: skip
BINARY = {
    "pow": (np.power, 4), "atan2": (np.arctan2, 3), "hypot": (np.hypot, 3), "fmod": (np.fmod, 0),
    "fmin": (np.fmin, 0), "fmax": (np.fmax, 0), "copysign": (np.copysign, 0),
}  # fmt: skip
MATH = {f"{name}(x)": entry for name, entry in UNARY.items()}
MATH |= {f"{name}(x, y)": entry for name, entry in BINARY.items()}


@pytest.mark.parametrize(
    ("c_type", "dtype", "sm"),
    [("float", np.float32, 75), ("float", np.float32, 120), ("double", np.float64, 80)],
)
def test_math_functions(build_dir, c_type, dtype, sm):
    generator = np.random.default_rng(0)
    decades = np.where(np.arange(COUNT) % 4 == 0, 30, 2) * generator.uniform(-1, 1, (3, COUNT))
    inputs = (generator.standard_normal((3, COUNT)) * 10**decades).astype(dtype)
    edges = [0.0, -0.0, 1, -1, 0.5, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal]
    inputs[:2, : len(edges) ** 2] = np.reshape(np.meshgrid(edges, edges), (2, -1))
    module = Expressions(build_dir, c_type, MATH, sm)
    for text, (reference, ulps) in MATH.items():
        expected = reference(*inputs[: 1 + text.count(",")].astype(np.float64)).astype(dtype)
        # The reference is rounded too, and in float64 it has an error of its own.
        slack = (ulps + (2 if dtype == np.float64 else 1)) if ulps else 0
        actual = module(text, inputs)
        close = np.abs(actual - expected) <= slack * np.spacing(np.abs(expected))
        wrong = ~(close | (actual == expected) | (np.isnan(actual) & np.isnan(expected)))
        assert not wrong.any(), (text, inputs[:2, wrong], actual[wrong], expected[wrong])


def test_fast_math(build_dir):
    cases = {"sin(x)": np.sin, "cos(x)": np.cos, "exp(x)": np.exp, "log(x)": np.log,
             "tanh(x)": np.tanh, "sqrt(x)": np.sqrt, "1 / x": np.reciprocal}  # fmt: skip
    module = Expressions(build_dir, "float", cases, options=["--use_fast_math"])
    inputs = np.random.default_rng(0).uniform(0.1, 3, (3, COUNT)).astype(np.float32)
    for text, reference in cases.items():
        np.testing.assert_allclose(module(text, inputs), reference(inputs[0]), 2e-6, 1e-6)


@pytest.mark.parametrize("sm", [75, 89, 120])
def test_narrow_floats_round_as_pytorch_does(build_dir, sm):
    def through(dtype, limit=math.inf):
        return lambda x, *_: x.clamp(-limit, limit).to(dtype)

    cases = {
        "float(__nv_fp8_e4m3(x))": through(torch.float8_e4m3fn, 448),
        "float(__nv_fp8_e5m2(x))": through(torch.float8_e5m2, 57344),
    }
    for name, dtype, pair in [
        ("half", torch.float16, "half2"),
        ("nv_bfloat16", torch.bfloat16, "nv_bfloat162"),
    ]:
        cases[f"float({name}(x))"] = through(dtype)
        cases[f"float({name}(double(x)))"] = through(dtype)
        cases[f"float({name}(x) * {name}(y))"] = lambda x, y, t=dtype: x.to(t) * y.to(t)
        cases[f"float({name}(x) < {name}(y))"] = lambda x, y, t=dtype: x.to(t) < y.to(t)
        cases[f"float(({pair}(x, y) - {pair}(y, x)).y)"] = lambda x, y, t=dtype: y.to(t) - x.to(t)
        cases[f"float(__hmax2({pair}(x, x), {pair}(x, y)).y)"] = lambda x, y, t=dtype: x.to(t).fmax(
            y.to(t)
        )
    module = Expressions(build_dir, "float", cases, sm, prelude=HEADERS)
    # Every sign, exponent and leading fraction bits; then ties, and their neighbours.
    heads = np.arange(2**16, dtype=np.uint32) << 16
    bits = np.concatenate([heads + tail for tail in (0, 1, 0x1000, 0x3000, 0x7FFF, 0x8000)])
    x = bits.view(np.float32)
    inputs = np.stack([x, np.roll(x, 2**16 + 77), x])
    for text, reference in cases.items():
        expected = reference(*torch.from_numpy(inputs[:2])).float().numpy()
        np.testing.assert_array_equal(module(text, inputs), expected, text)


def on_fields(function, dtype=np.uint8):
    def apply(x, y, _):
        fields = function(x.view(dtype).astype(int), y.view(dtype).astype(int))
        return fields.astype(dtype).view(x.dtype)

    return apply


def sum_of_distances(x, y, _):
    return abs(x.view(np.uint8).astype(int) - y.view(np.uint8)).reshape(-1, 4).sum(1)


def dot_bytes(x, y, z):
    return (x.view(np.int8).astype(int) * y.view(np.int8)).reshape(-1, 4).sum(1) + z


INTRINSICS = {
    "__vadd4(x, y)": on_fields(np.add),
    "__vsub4(x, y)": on_fields(np.subtract),
    "__vaddus4(x, y)": on_fields(lambda a, b: np.minimum(a + b, 255)),
    "__vsubss4(x, y)": on_fields(lambda a, b: np.clip(a - b, -128, 127), np.int8),
    "__vabsdiffu4(x, y)": on_fields(lambda a, b: abs(a - b)),
    "__vabsdiffs4(x, y)": on_fields(lambda a, b: abs(a - b), np.int8),
    "__vavgu4(x, y)": on_fields(lambda a, b: (a + b + 1) // 2),
    "__vmaxs4(x, y)": on_fields(np.maximum, np.int8),
    "__vcmpltu4(x, y)": on_fields(lambda a, b: 255 * (a < b)),
    "__vadd2(x, y)": on_fields(np.add, np.uint16),
    "__vmins2(x, y)": on_fields(np.minimum, np.int16),
    "__vsadu4(x, y)": sum_of_distances,
    "__dp4a(int(x), int(y), int(z))": dot_bytes,
    "__umulhi(x, y)": lambda x, y, _: x.astype(np.uint64) * y >> 32,
    "__funnelshift_r(x, y, z)": lambda x, y, z: (y.astype(np.uint64) << 32 | x) >> (z & 31),
    "__byte_perm(x, y, 0x0123)": lambda x, *_: x.byteswap(),
    "__popc(x)": lambda x, *_: np.bitwise_count(x),
    "__brev(x)": lambda x, *_: np.array([int(f"{word:032b}"[::-1], 2) for word in x]),
    "__clz(x >> (y & 31))": lambda x, y, _: 32 - np.frexp(x >> (y & 31))[1],
    "x / (y >> 20 | 1) + x % 1000": lambda x, y, _: x // (y >> 20 | 1) + x % 1000,
    "((unsigned __int128)x * y * z * z + x) >> 70": lambda x, y, z: (
        (x.astype(object) * y * z * z + x) >> 70 & 0xFFFFFFFF
    ),
}


@pytest.mark.parametrize("sm", [75, 90])
def test_integer_intrinsics(build_dir, sm):
    module = Expressions(build_dir, "unsigned", INTRINSICS, sm, ["--device-int128"])
    inputs = np.random.default_rng(0).integers(0, 2**32, (3, COUNT), np.uint32)
    for text, reference in INTRINSICS.items():
        expected = reference(*inputs).astype(np.uint32)
        np.testing.assert_array_equal(module(text, inputs), expected, text)
