"""A small kernel of a user's, for each target, that tests change to suit them."""

import json
import textwrap

import numpy as np

AFFINE = {
    "version": 1,
    "name": "affine",
    "dims": {"n": {"min": 0, "opt": 4096, "max": 1 << 20}},
    "inputs": [{"name": "x", "dtype": "int32", "shape": ["n"], "range": [10, 20]}],
    "ops": [
        {"out": "tripled", "op": "mul", "in": ["x", 3]},
        {"out": "y", "op": "add", "in": ["tripled", 1]},
    ],
    "outputs": ["y"],
}

RIGHT = "y[i] = 3 * x[i] + 1;"
# It differs from the descriptor, and so shows whose code ran.
MARKED = "y[i] = 3 * x[i] + 2;"

FRAMES = {
    "cuda": """\
        {prelude}
        __global__ void affine({parameters}) {{
          const long long i = blockIdx.x * 1LL * blockDim.x + threadIdx.x;
          if (i < n) {{ {body} }}
        }}
    """,
    "cpu": """\
        {prelude}
        void affine({parameters}, long long begin, long long end) {{
          for (long long i = begin; i < end; ++i)
          {{ {body} }}
        }}
    """,
}
BODY_LINE = 4
# On a busy machine, waiting for a second thread would hide which config is faster.
LAUNCHES = {
    "cuda": {"grid": ["(n + 63) // 64"], "block": [64]},
    "cpu": {"grid": ["n"], "threads": 1},
}


def target_of(device):
    return "cpu" if device == "cpu" else "cuda"


def write_kernel(
    folder,
    device,
    body=RIGHT,
    *,
    prelude="",
    signature="const int* x, int* y, long long n",
    **keys,
):
    """Returns the kernel file's path. A key that is None is left out."""
    target = target_of(device)
    folder.mkdir(parents=True, exist_ok=True)
    source = textwrap.dedent(FRAMES[target]).format(
        prelude=prelude, parameters=signature, body=body
    )
    (folder / f"{target}.cc").write_text(source)
    kernel = {
        "version": 1,
        "target": target,
        "source": f"{target}.cc",
        "entry": "affine",
        "arguments": ["x", "y", {"int64": "n"}],
        **LAUNCHES[target],
        **keys,
    }
    path = folder / f"{target}.kernel.json"
    path.write_text(json.dumps({key: value for key, value in kernel.items() if value is not None}))
    return path


def numbers(count):
    return np.arange(count, dtype=np.int32)
