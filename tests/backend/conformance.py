"""Runs PyTorch's OpInfo samples through the backend, and gives each entry a verdict.

generated     Every sample was right, and PyTorch ran none of its ops.
handed        Every sample was right, and PyTorch ran some of its ops.
untraceable   PyTorch's own tracing (backend="aot_eager") fails on a sample, or changes its result.
wrong         Otherwise. The exit status is then 1.

Products and convolutions are ours here, as they are with `fallback=False`.
"""

import argparse
import collections
import contextlib
import functools
import logging
import random
import sys
import tempfile
import warnings
from dataclasses import dataclass
from unittest import mock

import torch
from kernsmith.backend import compile_with
from kernsmith.backend.explanation import Explanation
from kernsmith.backend.options import Options
from torch.testing._internal import common_methods_invocations as opinfo
from torch.utils._pytree import tree_leaves, tree_map_only

DTYPES = ("float32", "bfloat16", "int64", "uint8", "bool")
VERDICTS = ("generated", "handed", "untraceable", "wrong")  # An entry has its samples' worst.
UNDEFINED = [
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
]
# These give values and positions, and eager may pick any of several equal elements.
PICKING = ("topk", "kthvalue", "median", "nanmedian")


@dataclass
class Outcome:
    verdict: str
    detail: str = ""
    kernels: int = 0


@dataclass
class Setting:
    options: Options
    samples: int = 1  # At most, for each entry. 0 means all.
    seed: int = 0
    dynamic: bool = False
    backward: bool = False
    device: str = "cpu"  # Of the tensors.


def fresh(tensor, widen):
    """A copy that has the same strides, or is in float64."""
    copy = tensor.detach()
    if widen and tensor.is_floating_point():
        copy = copy.double()
    elif tensor.layout != torch.strided or tensor.is_conj():
        copy = copy.clone()
    else:
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        copy = copy.new_empty(0).set_(tensor.untyped_storage().clone(), *layout)
    return copy.requires_grad_(tensor.requires_grad)


def gradients(results, arguments):
    def differentiable(tree):
        return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor) and x.requires_grad]

    outputs = differentiable(results)
    seeds = [torch.linspace(-1, 2, x.numel()).view(x.shape).to(x) for x in outputs]
    leaves = differentiable(arguments)
    return outputs and torch.autograd.grad(outputs, leaves, seeds, materialize_grads=True)


def call(function, sample, widen=False):
    given = sample.input, sample.args, sample.kwargs
    arguments = tree_map_only(torch.Tensor, lambda tensor: fresh(tensor, widen), given)
    torch.manual_seed(0)
    results = function(*arguments)
    return results, arguments, gradients(results, arguments)


def steps(value):
    """The strides that matter."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or not value.numel():
        return []
    return [stride for size, stride in zip(value.shape, value.stride(), strict=True) if size > 1]


def difference(entry, got, expected, exact):
    """What is wrong with `got`, if anything. `exact` gives eager's results in float64."""
    got, expected = tree_leaves(got), tree_leaves(expected)
    if len(got) != len(expected):
        return "another number of results"
    for index, (ours, eagers) in enumerate(zip(got, expected, strict=True)):
        if not isinstance(eagers, torch.Tensor | int | float):
            continue
        if steps(ours) != steps(eagers):
            return f"its strides are {steps(ours)}, and eager's {steps(eagers)}"
        if entry.name in UNDEFINED or getattr(entry, "has_nondeterministic_output", False):
            ours, eagers = tree_map_only(torch.Tensor, torch.zeros_like, (ours, eagers))
        if entry.name in PICKING and index == 1 and are_positions_of(*got[:3]):
            continue
        try:
            torch.testing.assert_close(ours, eagers, equal_nan=True)
        except (AssertionError, TypeError) as error:
            if not is_as_accurate(ours, eagers, lambda i=index: tree_leaves(exact())[i]):
                return " ".join(str(error).split())
    return None


def are_positions_of(values, positions, x=None):
    """Along some dimension of `x`."""
    for dim in range(x.dim() if isinstance(x, torch.Tensor) else 0):
        kept = positions if positions.dim() == x.dim() else positions.unsqueeze(dim)
        with contextlib.suppress(RuntimeError):
            if x.gather(dim, kept).view_as(values).equal(values):
                return True
    return False


def is_as_accurate(ours, eagers, exact):
    """Sums in another order round differently, so both are held against float64."""
    try:
        if ours.shape != eagers.shape or ours.dtype != eagers.dtype:
            return False
        truth = exact()
        our_error, eager_error = ((x.double() - truth).abs() for x in (ours, eagers))
        largest, eager_worst = (x.nan_to_num(0, 0, 0).abs().max() for x in (truth, eager_error))
        allowed = 2 * eager_worst + 4 * torch.finfo(ours.dtype).eps * largest
        agrees = torch.isclose(ours, eagers, equal_nan=True)
        return bool((agrees | (our_error <= allowed)).all())
    except (AttributeError, RuntimeError, TypeError):
        return False


def judge_sample(entry, sample, setting):
    def function(first, arguments, keywords):
        return entry.op(first, *arguments, **keywords)

    def fault_of(backend):
        torch.compiler.reset()
        compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=setting.dynamic)
        try:
            return difference(entry, call(compiled, sample), expected, exact)
        except Exception as error:
            return f"{type(error).__name__}: {' '.join(str(error).split())}"

    try:
        expected = call(function, sample)
    except Exception:
        return None
    exact = functools.cache(lambda: call(function, sample, widen=True))

    seen = Explanation()
    with mock.patch("kernsmith.backend.graph.hand_products_over"):
        fault = fault_of(functools.partial(compile_with, options=setting.options, explanation=seen))
    if fault:
        return Outcome("untraceable" if fault_of("aot_eager") else "wrong", fault[:300])
    handed = ", ".join(dict.fromkeys(f"{each.op} ({each.reason})" for each in seen.fallbacks))
    return Outcome("handed" if handed else "generated", handed, len(seen.kernels))


def judge(entry, dtype, setting):
    """None if eager PyTorch has no sample of this dtype."""
    if not entry.supports_dtype(dtype, torch.device(setting.device).type):
        return None
    with_gradients = setting.backward and entry.supports_autograd and dtype.is_floating_point
    samples = list(entry.sample_inputs(setting.device, dtype, requires_grad=with_gradients))
    random.Random(f"{setting.seed} {entry.full_name} {dtype}").shuffle(samples)
    samples = samples[: setting.samples or None]
    outcomes = [found for sample in samples if (found := judge_sample(entry, sample, setting))]
    worst = max(outcomes, key=lambda outcome: VERDICTS.index(outcome.verdict), default=None)
    return worst and Outcome(worst.verdict, worst.detail, sum(each.kernels for each in outcomes))


def traceable_seeding():
    """Random entries seed the generator in a way that Dynamo cannot trace. `call` seeds it too."""
    return mock.patch.object(opinfo, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k))


def read_command_line():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("entries", nargs="*", help="such as add or max.binary; by default all")
    parser.add_argument("--device", choices=("cpu", "sim", "cuda"), default="cpu")
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="by default all")
    parser.add_argument("--samples", type=int, default=3, help="for each entry; 0 for all")
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples")
    parser.add_argument("--dynamic", action="store_true", help="compile with dynamic=True")
    parser.add_argument("--backward", action="store_true", help="check gradients too")
    parser.add_argument("--db", help="by default a temporary store")
    given = parser.parse_args()
    if unknown := set(given.entries) - {entry.full_name for entry in opinfo.op_db}:
        parser.error(f"no such entries: {', '.join(sorted(unknown))}")
    return given


def main():
    given = read_command_line()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    entries = [e for e in opinfo.op_db if e.full_name in given.entries or not given.entries]
    counts = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as folder, traceable_seeding():
        db = given.db or f"{folder}/kernels.db"
        options = Options(tune="frozen", simulate=given.device == "sim", db=db)
        device = "cuda" if given.device == "cuda" else "cpu"
        setting = Setting(options, given.samples, given.seed, given.dynamic, given.backward, device)
        for name in given.dtype or DTYPES:
            for entry in entries:
                if outcome := judge(entry, getattr(torch, name), setting):
                    counts[name][outcome.verdict] += 1
                    counts[name]["views"] += outcome.verdict == "generated" and not outcome.kernels
                    print(name, entry.full_name, outcome.verdict, outcome.detail, flush=True)

    print(f"\n{'':10}", *(f"{verdict:>12}" for verdict in VERDICTS), "  generated with no kernel")
    for name, count in counts.items():
        print(
            f"{name:10}", *(f"{count[verdict]:12}" for verdict in VERDICTS), f"  {count['views']}"
        )
    return int(any(count["wrong"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
