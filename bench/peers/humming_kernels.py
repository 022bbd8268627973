"""Humming's 4-bit kernel, as it compiles for a card that is only described to it."""
# Humming has no type annotations, and is installed apart.
# mypy: ignore-errors

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

sys.path.append(f"{sys.prefix}/quantisers")

CACHE = tempfile.TemporaryDirectory()  # Humming remembers its files for as long as it runs.

# From the data sheets: multiprocessors, L2 MiB, shared KiB, GB/s and dense float16 TFLOPS.
CARDS = {
    80: ("A100", 108, 40, 163, 1555, 312),
    89: ("RTX 4090", 128, 72, 99, 1008, 165),
    90: ("H100", 132, 50, 227, 3350, 989),
}


def card_of(sm: int) -> SimpleNamespace:
    name, processors, cache, shared, bandwidth, tflops = CARDS[sm]
    return SimpleNamespace(
        index=0,
        name=name,
        is_ppu=False,
        sm_version=sm,
        sm_major=sm // 10,
        sm_minor=sm % 10,
        sm_count=processors,
        max_threads_per_block=1024,
        max_threads_per_sm=1536 if sm == 89 else 2048,
        max_registers_per_sm=1 << 16,
        l2_cache_size=cache << 20,
        l2_cache_size_mb=cache,
        default_smem_size=48 << 10,
        max_smem_size=shared << 10,
        max_smem_size_kb=shared,
        memory_bandwidth_gbps=bandwidth,
        tensorcore_tops={"float16": tflops, "bfloat16": tflops, "int8": 2 * tflops},
    )


def compile_int4(sm: int, rows: int, columns: int, depth: int) -> tuple[bytes, int, int, int]:
    """The cubin, and its tile's rows, threads and shared bytes. It has a scale and a zero point for
    each 128 weights, and needs them all repacked."""
    from humming import device, dtypes
    from humming.kernel.humming import HummingKernel
    from humming.tune import get_heuristics_config

    layer = dict.fromkeys(("a_dtype", "c_dtype", "bs_dtype"), dtypes.float16) | {
        "shape_n": columns,
        "shape_k": depth,
        "b_dtype": dtypes.uint4,
        "weight_scale_group_size": 128,
        "has_zero_point": True,
        "is_fp_zero_point": True,
    }
    with (
        mock.patch.dict(os.environ, HUMMING_CACHE_DIR=CACHE.name, HUMMING_TMP_DIR=CACHE.name),
        mock.patch.object(device, "_get_device_info_extension"),
        mock.patch.object(device.DeviceInfo, "_get_value", return_value=card_of(sm)),
        mock.patch.object(HummingKernel, "register_kernel"),
        mock.patch("torch.cuda.current_device", return_value=0),
        mock.patch("torch.cuda.device", contextlib.nullcontext),
    ):
        tuning = dict(get_heuristics_config(layer, shape_m=rows))
        tuning.pop("num_sms", None)
        kernel = HummingKernel(**layer, **tuning, gemm_type="dense")
        cubin = Path(kernel.kernel_filename).read_bytes()
        return cubin, kernel.block_shape[0], kernel.num_threads, kernel.estimated_smem_size
