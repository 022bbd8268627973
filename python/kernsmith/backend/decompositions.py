"""Which decompositions apply while a graph is traced."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch._ops import OpOverload
from torch.utils._pytree import tree_any_only

from kernsmith.backend import attention, libraries
from kernsmith.backend.translations import is_known

aten = torch.ops.aten

Decomposition = Callable[..., Any]

# Beyond PyTorch's core set.
_ADDED = """
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _batch_norm_no_update _batch_norm_with_update_functional
    native_batch_norm upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
    permute_copy view_copy narrow_copy unbind_copy as_strided_copy dist
"""

# One kernel of PyTorch's beats the pieces that these would become.
_KEPT = """
    _embedding_bag _trilinear _euclidean_dist avg_pool2d_backward cudnn_batch_norm_backward
    miopen_batch_norm_backward _fused_moving_avg_obs_fq_helper _lazy_clone view_as_complex isin
"""


def decompositions(*, fallback: bool = True) -> dict[OpOverload, Decomposition]:
    table = {**_of_pytorch(), **libraries.in_use()}
    if not fallback:
        return table | {op: functools.partial(attention.gradients, op) for op in attention.BACKWARD}
    scaled = (op for op in table if op.overloadpacket.__name__.startswith("_scaled_mm"))
    return table | {op: _unless_on_a_gpu(table[op]) for op in scaled}


def _unless_on_a_gpu(decomposition: Decomposition) -> Decomposition:
    """There the op is cuBLASLt's, beside which ours has not been measured."""

    def decompose(first: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        return NotImplemented if first.is_cuda else decomposition(first, *arguments, **keywords)

    return decompose


@functools.cache
def _of_pytorch() -> dict[OpOverload, Decomposition]:
    added = get_decompositions([getattr(aten, name) for name in _ADDED.split()])
    kept = set(_KEPT.split())
    return {
        op: _unless_complex(decomposition)
        for op, decomposition in {**_core_aten_decompositions_post_autograd(), **added}.items()
        if isinstance(op, OpOverload)
        and op.overloadpacket.__name__ not in kept
        and not is_known(op)
        # Eager's random numbers come only from eager's kernels.
        and torch.Tag.nondeterministic_seeded not in op.tags
    }


def _unless_complex(decomposition: Decomposition) -> Decomposition:
    """PyTorch would run every piece."""

    def decompose(*arguments: Any, **keywords: Any) -> Any:
        if tree_any_only(torch.Tensor, torch.is_complex, arguments):
            return NotImplemented
        return decomposition(*arguments, **keywords)

    return decompose
