"""Linear layers as the quantisation libraries make them, from N, K and the activations' dtype."""

from functools import partial
from types import SimpleNamespace

import torch
from torch import nn


def dense(n, k, dtype):
    return nn.Sequential(nn.Linear(k, n, dtype=dtype)).requires_grad_(False)


def with_torchao(make_config, n, k, dtype):
    from torchao import quantization

    layer = dense(n, k, dtype)
    quantization.quantize_(layer, make_config(quantization))
    return layer


def torchao_int4(_):
    from torchao.prototype.quantization.int4.inference_workflow import PrototypeInt4WeightOnlyConfig

    return PrototypeInt4WeightOnlyConfig(group_size=32, set_inductor_config=False)


def torchao_nvfp4(_):
    from torchao.prototype.mx_formats import NVFP4WeightOnlyConfig

    return NVFP4WeightOnlyConfig()


def torchao_mx(dtype, _):
    from torchao.prototype.mx_formats import MXDynamicActivationMXWeightConfig
    from torchao.quantization.quantize_.common import KernelPreference

    return MXDynamicActivationMXWeightConfig(32, dtype, dtype, KernelPreference.EMULATED)


TORCHAO = {
    "int8": lambda ao: ao.Int8WeightOnlyConfig(set_inductor_config=False),
    "float8": lambda ao: ao.Float8WeightOnlyConfig(set_inductor_config=False),
    "intx": lambda ao: ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)),
    "int4": torchao_int4,
    "dynamic_int8": lambda ao: ao.Int8DynamicActivationInt8WeightConfig(set_inductor_config=False),
    "dynamic_intx": lambda ao: ao.Int8DynamicActivationIntxWeightConfig(torch.int4),
    "nvfp4": torchao_nvfp4,
    "mxfp8": partial(torchao_mx, torch.float8_e4m3fn),
    "mxfp4": partial(torchao_mx, torch.float4_e2m1fn_x2),
}


def bitsandbytes_4bit(n, k, dtype, **options):
    import bitsandbytes

    layer = bitsandbytes.nn.Linear4bit(k, n, compute_dtype=dtype, **options)
    return layer.to(dtype).to("cpu").requires_grad_(False)


def bitsandbytes_int8(n, k, dtype):
    import bitsandbytes

    layer = bitsandbytes.nn.Linear8bitLt(k, n, has_fp16_weights=False)
    return layer.to(dtype).to("cpu").requires_grad_(False).eval()


def hqq(n, k, dtype, **options):
    from hqq.core.quantize import BaseQuantizeConfig, HQQLinear

    config = BaseQuantizeConfig(group_size=64, **options)
    config["weight_quant_params"]["optimize"] = False
    return HQQLinear(dense(n, k, dtype)[0], config, compute_dtype=dtype, device="cpu")


def quanto(n, k, dtype, **types):
    from optimum import quanto
    from optimum.quanto.library.extensions import cpp

    # Its kernel for every device, since the CPU's own takes a minute and a half to compile.
    portable = torch._C.DispatchKey.CompositeExplicitAutograd
    cpp.ext._lib = SimpleNamespace(unpack=partial(torch.ops.quanto.unpack.default._op_dk, portable))
    layer = dense(n, k, dtype)
    quanto.quantize(layer, **types)
    quanto.freeze(layer)
    return layer


LAYERS = {
    **{f"torchao_{name}": partial(with_torchao, config) for name, config in TORCHAO.items()},
    "bitsandbytes_nf4": partial(bitsandbytes_4bit, quant_type="nf4"),
    "bitsandbytes_fp4": partial(
        bitsandbytes_4bit, quant_type="fp4", compress_statistics=False, quant_storage=torch.bfloat16
    ),
    "bitsandbytes_int8": bitsandbytes_int8,
    **{f"hqq_{bits}": partial(hqq, nbits=bits) for bits in (1, 2, 3, 4, 8)},
    "hqq_4_by_columns": partial(hqq, nbits=4, axis=0),
    **{
        f"quanto_{to}": partial(quanto, weights=f"q{to}")
        for to in ("int8", "float8", "int4", "int2")
    },
}
