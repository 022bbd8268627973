"""The benchmark suite's jobs as a PyTorch user would write them."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from suite import Descriptor
from torch import Tensor

COLUMNS = 4096

Job = Callable[..., tuple[Tensor, ...]]


def dequant4(packed: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    codes = torch.stack((packed & 15, packed >> 4), -1).flatten(1)
    return ((codes.half() - 8) * scale,)


def unpack(bits: int, packed: Tensor, columns: int = COLUMNS) -> tuple[Tensor, ...]:
    positions = torch.arange(8, dtype=torch.uint8, device=packed.device)
    digits = (packed.unsqueeze(-1) & (1 << positions) > 0).reshape(-1, columns, bits)
    weights = 1 << positions[:bits].flip(0)
    return ((weights * digits).sum(-1).to(torch.uint8),)


def residual_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    stream = x + residual
    return stream, F.rms_norm(stream, x.shape[-1:], weight, 1e-6)


def linear_int4(x: Tensor, packed: Tensor, scale: Tensor, zero: Tensor) -> tuple[Tensor, ...]:
    codes = torch.stack((packed & 15, packed >> 4), -1).flatten(-2)
    return (F.linear(x, ((codes.to(x.dtype) - 8) * scale + zero).flatten(-2)),)


def scaled_float8(x: Tensor, weight: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    return (torch._scaled_mm(x, weight.T, scale, scale, out_dtype=torch.bfloat16),)


def attention(*operands: Tensor, is_causal: bool) -> tuple[Tensor, ...]:
    query, key, value = operands
    return (
        F.scaled_dot_product_attention(query, key, value, is_causal=is_causal, enable_gqa=True),
    )


JOBS: dict[str, Job] = {
    "dequant4": dequant4,
    "bias_gelu": lambda x, bias: (F.gelu(x + bias),),
    "swiglu": lambda gate, up: (F.silu(gate) * up,),
    "softmax": lambda x: (x.softmax(-1),),
    "layer_norm": lambda x, weight, bias: (F.layer_norm(x, x.shape[-1:], weight, bias),),
    "residual_rms_norm": residual_rms_norm,
    "column_sum": lambda x: (x.sum(0),),
    "transpose": lambda x: (x.t().contiguous(),),
    "linear_int4": linear_int4,
    "gemm": lambda x, weight: (F.linear(x, weight),),
    "gemm/int8": lambda x, weight: (torch._int_mm(x, weight.T),),
    "gemm/float8": scaled_float8,
    "prefill": partial(attention, is_causal=True),
    "decode": partial(attention, is_causal=False),
}


def job_for(name: str) -> Job | None:
    """For a name that `bench_goals --list` gives. PyTorch has no kernels for other formats."""
    job, _, variant = name.partition("/")
    return partial(unpack, int(variant)) if job == "unpack" else JOBS.get(name, JOBS.get(job))


def make_inputs(descriptor: Descriptor, device: str = "cpu") -> list[Tensor]:
    generator = torch.Generator(device).manual_seed(0)
    sizes = {name: bounds["opt"] for name, bounds in descriptor.get("dims", {}).items()}
    tensors = []
    for declared in descriptor["inputs"]:
        dtype, _, lanes = declared["dtype"].partition("x")
        shape = [sizes.get(size, size) for size in declared["shape"]] + [
            int(n) for n in lanes.split()
        ]
        if dtype in ("uint8", "int8"):
            values = torch.randint(256, shape, generator=generator, device=device)
        else:
            values = torch.randn(shape, generator=generator, device=device)
        tensors.append(values.to(getattr(torch, dtype)))
    return tensors


def check(results: tuple[Tensor, ...], expected: tuple[Tensor, ...]) -> None:
    """Allows for another order of summation, and for roundings that fusion leaves out."""
    for result, wanted in zip(results, expected, strict=True):
        error = 64 * torch.finfo(torch.float32).eps if wanted.is_floating_point() else 0
        if wanted.dtype in (torch.float16, torch.bfloat16):
            error = 2 * torch.finfo(wanted.dtype).eps
        typical = wanted.float().abs().mean().item()
        torch.testing.assert_close(result, wanted, rtol=error, atol=4 * error * typical)
