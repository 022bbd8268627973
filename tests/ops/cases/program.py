"""Writes a descriptor and runs it in eager PyTorch, one op at a time."""

import json
import math
import random
from dataclasses import dataclass, field
from itertools import product

import torch

from . import eager

HALVES = [torch.float16, torch.bfloat16]
FLOATS = [torch.float32, torch.float64, *HALVES]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool]
WIDE_UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]

# How a result must match. Any NaN matches any other.
BITS = "bits"
VALUE = "value"  # Zeros of either sign are equal: eager's vector and scalar code disagree on them.
CLOSE = "close"

LARGEST_DIM = 1000
# These have two results when given a dim, which a refused op cannot tell us.
PAIRS = {"max", "min", "aminmax", "cummax", "cummin", "var_mean", "std_mean"}
PAIRS |= {"sort", "topk", "kthvalue", "median", "nanmedian"}


def dtype_name(dtype):
    return str(dtype).removeprefix("torch.")


def special_values(dtype):
    if dtype == torch.bool:
        return [False, True]
    if dtype.is_floating_point:
        limits = torch.finfo(dtype)
        sizes = [0.0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 30, 200, limits.tiny, limits.max, math.inf]
        return [*sizes, *(-size for size in sizes), math.nan]
    limits = torch.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 64, 100, limits.max // 3, limits.max - 1, limits.max]
    return values + ([-1, -2, -7, -100, limits.min + 1, limits.min] if limits.min else [])


@dataclass(eq=False)
class Named:
    name: str
    value: torch.Tensor
    label: str = ""
    match: str = BITS
    op: str = ""

    @property
    def shape(self):
        return list(self.value.shape)


class Program:
    """`p.add(x, 1)` appends an op, whose results all become outputs.

    A string in a shape, an operand or an attribute may be a size expression. An op that eager lacks
    for a dtype is left out, and one that eager refuses is kept apart, to be refused by us as well.
    """

    def __init__(self, seed, dims):
        self.dims = dims
        self.match = BITS
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(self.random.getrandbits(32))
        self.inputs, self.ops, self.results, self.refusals = [], [], [], []

    def input(self, values, /, shape=None, strides=None, **keys):
        shape = list(values.shape) if shape is None else shape
        name = f"x{len(self.inputs)}"
        entry = {"name": name, "dtype": dtype_name(values.dtype), "shape": shape}
        if strides is not None:
            entry["strides"] = strides
        self.inputs.append((entry | keys, values.clone(), Named(name, values, name)))
        return self.inputs[-1][2]

    def given(self, values, dtype):
        return self.input(torch.tensor(values, dtype=dtype))

    def ordinary(self, dtype, *shape, low=None, high=None, strides=None, specials=0.0):
        """Random values. A share of them, `specials`, are special."""
        sizes = self.resolve(list(shape))
        steps = self.resolve(strides) or torch.empty(sizes).stride()
        count = max(1 + sum((size - 1) * step for size, step in zip(sizes, steps, strict=True)), 1)
        if dtype.is_floating_point:
            low, high = -4 if low is None else low, 4 if high is None else high
            data = torch.empty(count, dtype=torch.float64).uniform_(
                low, high, generator=self.generator
            )
        else:
            low = (-9 if dtype.is_signed else 0) if low is None else low
            high = (2 if dtype == torch.bool else 10) if high is None else self.resolve(high)
            data = torch.randint(self.resolve(low), max(high, 1), [count], generator=self.generator)
        data = data.to(dtype)
        if specials:
            pool = torch.tensor(special_values(dtype), dtype=dtype)
            picks = pool[torch.randint(len(pool), [count], generator=self.generator)]
            data = torch.where(torch.rand(count, generator=self.generator) < specials, picks, data)
        return self.input(data.as_strided(sizes, steps), list(shape), strides)

    def resolve(self, argument):
        if isinstance(argument, Named):
            return argument.value
        if isinstance(argument, list):
            return [self.resolve(item) for item in argument]
        if isinstance(argument, str):
            try:
                return eval(argument, {"__builtins__": {"min": min, "max": max}}, self.dims)
            except NameError:
                pass
        return argument

    def __getattr__(self, op):
        return lambda *operands, **attributes: self.apply(op, *operands, **attributes)

    def apply(self, op, *operands, widened=False, **attributes):
        """With `widened`, eager computes halves in float32, where it would round at every step."""
        entry = json.loads(json.dumps({"op": op, "in": operands} | attributes, default=spell))
        arguments = [self.resolve(operand) for operand in operands]
        narrow = arguments[0].dtype if widened and arguments[0].dtype in HALVES else None
        if narrow:
            arguments = [x.float() if torch.is_tensor(x) else x for x in arguments]
        try:
            made = eager.run(op, arguments, {key: self.resolve(x) for key, x in attributes.items()})
        except (RuntimeError, IndexError, ValueError) as error:
            if "not implemented for" not in str(error):
                out = ["refused"] + [None] * (op in PAIRS and "dim" in attributes)
                self.refusals.append(
                    (self.descriptor(["refused"], [entry | {"out": out}]), entry, error)
                )
            return None

        results = []
        for value in [made] if torch.is_tensor(made) else made:
            name = f"t{len(self.ops)}_{len(results)}"
            value = value.to(narrow) if narrow else value
            results.append(Named(name, value, f"{name} of {json.dumps(entry)}", self.match, op))
        self.ops.append(entry | {"out": [result.name for result in results]})
        self.results += results
        return results[0] if torch.is_tensor(made) else results

    def hide(self, *tensors):
        self.results = [result for result in self.results if result not in tensors]
        return tensors[0]

    def descriptor(self, outputs, extra=()):
        return json.dumps(
            {
                "version": 1,
                "dims": {name: {"min": 0, "opt": 9, "max": LARGEST_DIM} for name in self.dims},
                "inputs": [entry for entry, _, _ in self.inputs],
                "ops": [*self.ops, *extra],
                "outputs": outputs,
            }
        )


def spell(argument):
    return argument.name if isinstance(argument, Named) else dtype_name(argument)


@dataclass
class Recipe:
    build: callable
    arguments: dict
    dims: list = field(default_factory=list)
    quick: bool = False

    @property
    def name(self):
        return "/".join([self.build.__name__, *map(dtype_name, self.arguments.values())])


RECIPES = []


def cases(n=None, quick=1, **choices):
    """Registers a function for every combination of the choices, to run at each size of the dim n.

    The first `quick` combinations are in the sample that every test run compiles for the devices.
    """

    def register(build):
        dims = [{"n": size} for size in n] if n else [{}]
        for k, values in enumerate(product(*choices.values())):
            RECIPES.append(Recipe(build, dict(zip(choices, values, strict=True)), dims, k < quick))
        return build

    return register
