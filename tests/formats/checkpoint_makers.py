"""Quantises a model's linear layers with their makers' packages.

A maker takes a layer. It gives the tensors that a checkpoint holds for it, and leaves the layer
computing what that package computes from them.
"""

from functools import partial

import torch
from formats import FORMATS
from makers import gpt_oss, lone_module

GROUP = 64


def set_weight(linear, weight):
    linear.weight.data = weight.float().contiguous()


def affine_groups(weight, groups, bits):
    """Scales and zero points, N by groups. Version 1 of GPTQ cannot pack a zero point of 0."""
    parts = [weight[:, groups == group] for group in groups.unique()]
    least, most = (torch.stack([pick(x, 1) for x in parts], 1) for pick in (torch.amin, torch.amax))
    scales = ((most - least) / (2**bits - 1)).half().float()
    zeros = (-least / scales).round().clamp(1, 2**bits - 1)
    ends = ((end - zeros[:, groups]) * scales[:, groups] for end in (0, 2**bits - 1))
    return weight.clamp(*ends), scales, zeros


def gptq(linear, bits, group=GROUP, act_order=False, version=1):
    n, k = linear.weight.shape
    group = k if group == -1 else group
    module = lone_module("auto_gptq", "nn_modules/qlinear/qlinear_cuda.py")
    layer = module.QuantLinear(bits, group, k, n, bias=False)
    groups = ((torch.randperm(k) if act_order else torch.arange(k)) // group).int()
    linear.weight.data, scales, zeros = affine_groups(linear.weight.data, groups, bits)
    layer.pack(linear, scales, zeros, groups)
    set_weight(linear, layer(torch.eye(k)).T)
    stored = {**layer.state_dict(), "scales": layer.scales.half()}
    if version == 2:
        stored["qzeros"] = layer.qzeros + sum(1 << at for at in range(0, 32, bits))
    return stored


def awq(linear):
    """Its packer is tied to an older transformers, so the codes are random."""
    n, k = linear.weight.shape
    qweight, qzeros = (torch.randint(-(2**31), 2**31, (x, n // 8)).int() for x in (k, k // GROUP))
    scales = (torch.rand(k // GROUP, n) / 64).half()
    dequantize = lone_module("awq", "utils/packing_utils.py").dequantize_gemm
    set_weight(linear, dequantize(qweight, qzeros, scales.float(), 4, GROUP).T)
    return {"qweight": qweight, "qzeros": qzeros, "scales": scales}


def bnb_4bit(linear, **how):
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    packed, state = quantize_4bit(linear.weight.data, **how)
    set_weight(linear, dequantize_4bit(packed, state))
    return {"weight": packed, **{f"weight.{x}": y for x, y in state.as_dict(packed=True).items()}}


def bnb_int8(linear):
    from bitsandbytes.functional import int8_vectorwise_dequant, int8_vectorwise_quant

    codes, absmax, _ = int8_vectorwise_quant(linear.weight.data.half())
    set_weight(linear, int8_vectorwise_dequant(codes, absmax))
    return {"weight": codes, "SCB": absmax, "weight_format": torch.tensor(0, dtype=torch.uint8)}


def float8(linear, tile, name="weight_scale_inv", scale_dtype=torch.float32):
    """In `tile`, None stands for the whole dimension."""
    from transformers.integrations.finegrained_fp8 import _dequantize_fp8_weight

    shape = linear.weight.shape
    tile = [size or whole for size, whole in zip(tile, shape, strict=True)]
    codes = (torch.randn(shape) * 64).to(torch.float8_e4m3fn)
    tiles = [-(-whole // size) for size, whole in zip(tile, shape, strict=True)]
    scale = ((torch.rand(tiles) + 0.2) / 512).to(scale_dtype)
    set_weight(linear, _dequantize_fp8_weight(codes, scale, tile, torch.float32))
    return {"weight": codes, name: scale.squeeze() if scale.numel() == 1 else scale}


def mxfp4(linear):
    blocks, scales = FORMATS["MXFP4_split"].make(*linear.weight.shape)
    set_weight(linear, gpt_oss(*linear.weight.shape)(blocks, scales))
    return {"weight_blocks": blocks, "weight_scales": scales}


def compressed(linear, scheme):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationScheme, QuantizationStatus
    from compressed_tensors.quantization.lifecycle import initialize_module_for_quantization

    scheme = QuantizationScheme(**scheme)
    initialize_module_for_quantization(linear, scheme)
    for name, parameter in linear.named_parameters():  # In place of calibration.
        if name.endswith("scale"):
            parameter.copy_((torch.rand(parameter.shape) + 0.5) * typical_scale(name, scheme))
        elif name.endswith("zero_point"):
            is_symmetric = (
                scheme.weights if "weight" in name else scheme.input_activations
            ).symmetric
            parameter.copy_(torch.randint(-2, 2, parameter.shape) * (not is_symmetric))
    compressor = BaseCompressor.get_value_from_registry(scheme.format)
    stored = compressor.compress(dict(linear.state_dict()), scheme)
    set_weight(linear, compressor.decompress(stored, scheme)["weight"])
    linear.quantization_status = QuantizationStatus.COMPRESSED  # It still rounds its input.
    return stored


def typical_scale(name, scheme):
    if name == "weight_global_scale":
        return 2
    return 1 / 32 if name == "input_scale" else 0.5 / 2**scheme.weights.num_bits


def compressed_with_g_idx(linear, scheme):
    """Earlier releases stored each column where it belongs, beside the number of its group."""
    from compressed_tensors.compressors.pack_quantized import helpers

    stored, places = compressed(linear, scheme), torch.randperm(linear.in_features)
    codes = helpers.unpack_from_int32(stored["weight_packed"], 4, linear.weight.shape)
    set_weight(linear, linear.weight[:, places])
    packed = helpers.pack_to_int32(codes[:, places], 4)
    return stored | {"weight_packed": packed, "weight_g_idx": (places // GROUP).int()}


def compressed_in_whole_fields(linear, scheme):
    """Earlier releases put ten 3-bit fields in a word."""
    from compressed_tensors.compressors.pack_quantized import helpers

    stored = compressed(linear, scheme)
    codes = helpers.unpack_from_int32(stored["weight_packed"], 3, linear.weight.shape).int() + 4
    tens = torch.nn.functional.pad(codes, (0, -codes.shape[1] % 10)).unflatten(1, (-1, 10))
    return stored | {"weight_packed": (tens << torch.arange(0, 30, 3)).sum(-1).int()}


def gptq_case(bits, group=GROUP, act_order=False, version=1):
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": act_order}
    settings["checkpoint_format"] = "gptq_v2" if version == 2 else "gptq"
    return settings, partial(gptq, bits=bits, group=group, act_order=act_order, version=version)


def bnb_case(kind, **how):
    settings = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": kind}
    return settings, partial(bnb_4bit, quant_type=kind, **how)


def compressed_case(layout, weights, inputs=None, maker=compressed, in_config=None):
    scheme = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    written = scheme | {"weights": weights | (in_config or {})}
    settings = {"quant_method": "compressed-tensors", "format": layout}
    settings |= {"config_groups": {"group_0": written}, "quantization_status": "compressed"}
    return settings, partial(maker, scheme=scheme | {"format": layout})


def codes(kind, bits, strategy, **more):
    return {"type": kind, "num_bits": bits, "strategy": strategy, **more}


def groups(bits, **more):
    return codes("int", bits, "group", group_size=GROUP, **more)


# Each has a `quantization_config`, and its maker.
CASES = {
    **{f"gptq{bits}": gptq_case(bits) for bits in (2, 3, 4, 8)},
    "gptq4-v2-rows": gptq_case(4, group=-1, version=2),
    "gptq4-act-order-partial-group": gptq_case(4, group=128, act_order=True),
    "gptq3-act-order": gptq_case(3, act_order=True),
    "awq": ({"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "GEMM"}, awq),
    "nf4-nested": bnb_case("nf4", compress_statistics=True),
    "fp4-in-bfloat16": bnb_case("fp4", blocksize=128, quant_storage=torch.bfloat16),
    "bnb-int8": ({"quant_method": "bitsandbytes", "load_in_8bit": True}, bnb_int8),
    "fp8-blocks": (
        {"quant_method": "fp8", "weight_block_size": [128, 128], "activation_scheme": "dynamic"},
        partial(float8, tile=(128, 128)),
    ),
    "fp8-exponents": (
        {"quant_method": "fp8", "weight_block_size": [1, 32], "scale_fmt": "ue8m0"},
        partial(float8, tile=(1, 32), scale_dtype=torch.float8_e8m0fnu),
    ),
    "fp8-tensor": (
        {"quant_method": "fp8"},
        partial(float8, tile=(None, None), name="weight_scale"),
    ),
    "fp8-rows": (
        {"quant_method": "fbgemm_fp8"},
        partial(float8, tile=(1, None), name="weight_scale"),
    ),
    "mxfp4": ({"quant_method": "mxfp4"}, mxfp4),
    "packed4": compressed_case("pack-quantized", groups(4)),
    "packed3-zeros": compressed_case("pack-quantized", groups(3, symmetric=False)),
    "packed8-rows-zeros": compressed_case(
        "pack-quantized", codes("int", 8, "channel", symmetric=False)
    ),
    "packed3-whole-fields": compressed_case(
        "pack-quantized", groups(3), maker=compressed_in_whole_fields
    ),
    "packed4-g_idx": compressed_case(
        "pack-quantized",
        groups(4, symmetric=False),
        maker=compressed_with_g_idx,
        in_config={"actorder": "group"},
    ),
    "int8-token-inputs": compressed_case(
        "int-quantized", codes("int", 8, "channel"), codes("int", 8, "token", dynamic=True)
    ),
    "int8-zeros-static-inputs": compressed_case(
        "int-quantized",
        codes("int", 8, "tensor", symmetric=False),
        codes("int", 8, "tensor", symmetric=False),
    ),
    "int8-asymmetric-inputs": compressed_case(
        "int-quantized",
        codes("int", 8, "channel"),
        codes("int", 8, "tensor", dynamic=True, symmetric=False),
    ),
    "float8-blocks-group-inputs": compressed_case(
        "float-quantized",
        codes("float", 8, "block", block_structure=[128, 64]),
        codes("float", 8, "group", group_size=64, dynamic=True),
    ),
    "mxfp4-packed": compressed_case(
        "mxfp4-pack-quantized", codes("float", 4, "group", group_size=32, scale_dtype="torch.uint8")
    ),
    "nvfp4-packed": compressed_case(
        "nvfp4-pack-quantized", codes("float", 4, "tensor_group", group_size=16)
    ),
}
