"""Runs one descriptor op in eager PyTorch, by its own name and with its own attribute names."""

import numpy as np
import torch
import torch.nn.functional as F

aten = torch.ops.aten


def unpack_bits(x, bits, signed=False):
    stream = np.unpackbits(as_bytes(x), axis=-1, bitorder="little")
    count = stream.shape[-1] // bits
    weights = 1 << np.arange(bits)
    if signed:
        weights[-1] *= -1
    fields = stream[..., : count * bits].reshape(*x.shape[:-1], count, bits) @ weights
    return torch.from_numpy(fields.astype(np.int8 if signed else np.uint8))


def pack_bits(x, bits, dtype=torch.uint8):
    digits = (x.numpy().astype(np.int64)[..., None] >> np.arange(bits)) & 1
    stream = digits.reshape(*x.shape[:-1], x.shape[-1] * bits).astype(np.uint8)
    padding = [(0, 0)] * (x.dim() - 1) + [(0, -stream.shape[-1] % (8 * dtype.itemsize))]
    packed = np.packbits(np.pad(stream, padding), axis=-1, bitorder="little")
    word = torch.empty(0, dtype=dtype).numpy().dtype
    return torch.from_numpy(np.ascontiguousarray(packed).view(word))


def as_bytes(x):
    return np.ascontiguousarray(x.numpy()).view(np.uint8)


def int_mm(left, right):
    """PyTorch's own takes only a signed right factor."""
    return torch._int_mm(left, right) if right.dtype == torch.int8 else left.int() @ right.int()


def after(name, method):
    """PyTorch puts this attribute between the first operand and the others."""
    return lambda x, *rest, **attributes: method(x, attributes.pop(name), *rest, **attributes)


def group_norm_with_statistics(x, weight=None, bias=None, *, num_groups, eps=1e-5):
    sizes = (x.shape[0], x.shape[1], x.shape[2:].numel())
    return torch.native_group_norm(x, weight, bias, *sizes, num_groups, eps)


def topk(x, k, dim=-1, largest=True):
    """PyTorch leaves the order of equal elements open, and ours is that of a stable sort."""
    values = torch.topk(x, k, dim, largest).values
    order = torch.argsort(x, dim=dim, descending=largest, stable=True)
    indices = order.narrow(dim, 0, k) if x.dim() else order
    torch.testing.assert_close(x.gather(dim, indices), values, rtol=0, atol=0, equal_nan=True)
    return x.gather(dim, indices), indices


def bincount(x, weights=None, *, minlength):
    counts = torch.bincount(x, weights, minlength)
    if len(counts) > minlength:
        raise IndexError("our result does not grow")
    return counts


def grouped_mm(x, matrices, ends):
    """PyTorch's own needs aligned sizes, and leaves the rows after the last group unwritten."""
    result = x.new_zeros(len(x), matrices.shape[-1])
    for matrix, start, end in zip(matrices, [0, *ends[:-1]], ends, strict=True):
        result[start:end] = x[start:end] @ matrix
    return result


# Ops that are ours, or whose arguments PyTorch takes in another order.
ADAPTERS = {
    "cast": lambda x, dtype: x.to(dtype, copy=True),
    "constant": lambda data, dtype=None: torch.tensor(data, dtype=dtype),
    "unpack_bits": unpack_bits,
    "pack_bits": pack_bits,
    "empty": torch.zeros,
    "empty_like": torch.zeros_like,
    "empty_strided": lambda **attributes: torch.empty_strided(**attributes).zero_(),
    "full": lambda value, size, dtype=None: torch.full(size, value, dtype=dtype),
    "arange": lambda end, start=0, step=1, dtype=None: torch.arange(start, end, step, dtype=dtype),
    "view": lambda x, shape=None, dtype=None: x.view(shape if dtype is None else dtype),
    "unfold": torch.Tensor.unfold,
    "split": torch.Tensor.split,
    "cat": lambda *tensors, dim=0: torch.cat(tensors, dim),
    "stack": lambda *tensors, dim=0: torch.stack(tensors, dim),
    "index": lambda x, *indices: aten.index(x, indices),
    "index_put": lambda x, *rest, **how: aten.index_put(x, rest[:-1], rest[-1], **how),
    "index_put_": lambda x, *rest, **how: aten.index_put_(x, rest[:-1], rest[-1], **how),
    "layer_norm": after("normalized_shape", F.layer_norm),
    "native_layer_norm": lambda x, weight=None, bias=None, *, normalized_shape, eps=1e-5: (
        torch.native_layer_norm(x, normalized_shape, weight, bias, eps)
    ),
    "rms_norm": after("normalized_shape", F.rms_norm),
    "group_norm": after("num_groups", F.group_norm),
    "native_group_norm": group_norm_with_statistics,
    "batch_norm": F.batch_norm,
    "softmax": torch.Tensor.softmax,
    "log_softmax": torch.Tensor.log_softmax,
    "elu": aten.elu,
    "_int_mm": int_mm,
    "_grouped_mm": grouped_mm,
    "topk": topk,
    "bincount": bincount,
    "searchsorted": lambda rows, x, sorter=None, **how: torch.searchsorted(
        rows, x, sorter=sorter, **how
    ),
    "adaptive_max_pool1d": F.adaptive_max_pool1d_with_indices,
    "adaptive_max_pool2d": F.adaptive_max_pool2d_with_indices,
    "adaptive_max_pool3d": F.adaptive_max_pool3d_with_indices,
}
for stem in ["gather", "scatter", "scatter_add", "scatter_reduce"] + [
    f"index_{verb}" for verb in ["select", "add", "copy", "reduce", "fill"]
]:
    for name in (stem, stem + "_"):
        if hasattr(torch.Tensor, name):
            ADAPTERS[name] = after("dim", getattr(torch.Tensor, name))


def run(op, operands, attributes):
    if op in ADAPTERS:
        return ADAPTERS[op](*operands, **attributes)
    homes = [torch, F, torch.special, torch.linalg, torch.Tensor, aten]
    found = (getattr(home, op, None) for home in homes)
    return next(filter(callable, found))(*operands, **attributes)
