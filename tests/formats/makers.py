"""What each format's makers say that its stored tensors hold.

`ORACLES` have their packages' weights, in float32. `SPELLINGS` are linear layers over other
people's tensor code. Both take N and K first, and import a package only when they are called.
"""

import importlib.util
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from formats import ggml
from formats.floats import BLOCK, NESTED_BLOCK, TILE
from formats.integers import GROUP, HQQ_GROUP


def lone_module(package, path):
    """A copy of one of a package's modules. Some packages as a whole need an older transformers."""
    folder = Path(importlib.util.find_spec(package).origin).parent
    spec = importlib.util.spec_from_file_location(f"{package}.alone", folder / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def gguf(name, n, k):
    import gguf

    kind = gguf.GGMLQuantizationType[name]
    return lambda blocks: torch.from_numpy(gguf.dequantize(blocks.flatten(1).numpy(), kind))


def traceable_gguf(name, n, k):
    """Dynamo traces its NumPy code, given three things that PyTorch is stricter about."""
    quants = lone_module("gguf", "quants.py")
    quants.np = SimpleNamespace(**vars(np))
    quants.np.uint16 = np.int32 if name == "TQ1_0" else np.uint16
    quants.np.hsplit = lambda x, at: [part.copy() for part in np.hsplit(x, at)]
    quants.np.take_along_axis = lambda x, at, axis: np.take_along_axis(x, at.astype(np.int64), axis)
    dequantize = getattr(quants, name).dequantize_blocks
    return lambda blocks: torch.from_numpy(dequantize(blocks.flatten(0, 1).numpy())).reshape(n, k)


def transformers_gguf(name, n, k):
    from transformers.integrations.gguf import dequant

    number = getattr(dequant, f"GGML_{name}")
    return lambda blocks: dequant.dequantize(blocks.flatten(1), number).view(n, k)


def auto_gptq(bits, n, k):
    """It has no function for the weights alone, so this is its whole layer."""
    module = lone_module("auto_gptq", "nn_modules/qlinear/qlinear_cuda.py")
    layer = module.QuantLinear(bits, GROUP, k, n, bias=False)

    def linear(x, qweight, qzeros, scales, *g_idx):
        stored = {"qweight": qweight, "qzeros": qzeros, "scales": scales.to(x.dtype)}
        return torch.func.functional_call(
            layer, stored | dict(zip(["g_idx"], g_idx, strict=False)), x
        )

    return linear


def autoawq(n, k):
    module = lone_module("awq", "utils/packing_utils.py")
    return lambda weight, zeros, scales: (
        module.dequantize_gemm(weight, zeros, scales.float(), 4, GROUP).T
    )


def pack_quantized(n, k):
    from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
    from compressed_tensors.quantization import QuantizationArgs, dequantize

    scheme = QuantizationArgs(num_bits=4, group_size=GROUP, symmetric=False)

    def weights(packed, scale, zero_point):
        zeros = unpack_from_int32(zero_point, 4, scale.shape, packed_dim=0)
        return dequantize(unpack_from_int32(packed, 4, (n, k)), scale.float(), zeros, scheme)

    return weights


def nvfp4(n, k):
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.quantization import dequantize, preset_name_to_scheme

    scheme = preset_name_to_scheme("NVFP4A16", ["Linear"]).weights

    def weights(packed, scale, global_scale):
        levels = unpack_fp4_from_uint8(packed, n, k, torch.float32)
        return dequantize(levels, scale.float(), args=scheme, global_scale=global_scale)

    return weights


def hqq(bits, n, k):
    from hqq.core.quantize import Quantizer

    meta = {"nbits": bits, "group_size": HQQ_GROUP, "shape": (n, k), "axis": 1}
    meta |= {"packing": Quantizer.bit_to_packing[bits], "view_as_float": False}
    meta |= {"compute_dtype": torch.float32}
    return lambda codes, scale, zero: Quantizer.dequantize(
        codes, meta | {"scale": scale, "zero": zero}
    )


def bitsandbytes(kind, n, k):
    from bitsandbytes.functional import QuantState, dequantize_4bit

    def weights(packed, _, absmax, nested_levels, nested_absmax, offset):
        nested = QuantState(nested_absmax, None, nested_levels, NESTED_BLOCK, dtype=torch.float32)
        state = QuantState(absmax, (n, k), None, BLOCK, kind, torch.float32, offset, nested)
        return dequantize_4bit(packed, state)

    return weights


def bitnet(n, k):
    from transformers.integrations.bitnet import unpack_weights

    return lambda packed, scale: unpack_weights(packed, torch.float32) / scale


def block_float8(n, k):
    from transformers.integrations.finegrained_fp8 import _dequantize_fp8_weight

    return lambda weight, scale: _dequantize_fp8_weight(weight, scale, [TILE, TILE], torch.float32)


def gpt_oss(n, k):
    from transformers.integrations.mxfp4 import _convert_moe_packed_tensors as convert

    return lambda blocks, exponents: (
        convert(blocks[None], exponents[None], dtype=torch.float32)[0].T
    )


def as_layer(make_dequantizer, n, k):
    dequantize = make_dequantizer(n, k)
    return lambda x, *stored: F.linear(x, dequantize(*stored).to(x.dtype))


def as_dequantizer(make_layer, n, k):
    return lambda *stored: make_layer(n, k)(torch.eye(k), *stored).T


IN_TENSOR_CODE = {
    "AWQ": autoawq,
    "pack_quantized": pack_quantized,
    **{f"HQQ{bits}": partial(hqq, bits) for bits in (2, 3, 4)},
    "BitNet": bitnet,
    "NF4": partial(bitsandbytes, "nf4"),
    "FP4": partial(bitsandbytes, "fp4"),
    "block_float8": block_float8,
    "MXFP4_split": gpt_oss,
    "NVFP4": nvfp4,
}
GPTQ = {f"GPTQ{name}": partial(auto_gptq, int(name[0])) for name in ("2", "3", "4", "8", "4_g_idx")}
IN_TRANSFORMERS = "Q4_0 Q4_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS"

ORACLES = {
    **{kind.name: partial(gguf, kind.name) for kind in ggml.FORMATS},
    **{name: partial(as_dequantizer, layer) for name, layer in GPTQ.items()},
    **IN_TENSOR_CODE,
}
SPELLINGS = {
    **{
        (kind.name, "gguf"): partial(as_layer, partial(traceable_gguf, kind.name))
        for kind in ggml.FORMATS
    },
    **{
        (name, "transformers"): partial(as_layer, partial(transformers_gguf, name))
        for name in IN_TRANSFORMERS.split()
    },
    **{(name, "maker"): layer for name, layer in GPTQ.items()},
    **{
        (name, "maker"): partial(as_layer, dequantizer)
        for name, dequantizer in IN_TENSOR_CODE.items()
    },
}
