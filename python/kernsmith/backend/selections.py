"""Leaves to PyTorch the selections for which it has a better algorithm on the CPU."""

from torch import SymInt, ops
from torch.fx import Node

from kernsmith.backend.nodes import device_of, hint, traced
from kernsmith.backend.roles import Role, Roles

aten = ops.aten

_SHORT_ROW = 1024  # Up to here a sort is as quick as a partition.
_SORTS = "Kernsmith would sort a long row, and PyTorch only partitions it"
_BISECTS = "the boundaries' length varies, so Kernsmith would search as if they were very long"


def hand_slow_selections_over(roles: Roles) -> None:
    for node in roles.having(Role.COMPUTED):
        if (reason := _why_slow(node)) and device_of(node).type == "cpu":
            roles.hand_over(node, reason)


def _why_slow(node: Node) -> str | None:
    op = getattr(node.target, "overloadpacket", None)
    if op in (aten.searchsorted, aten.bucketize):
        boundaries = traced(node.all_input_nodes[0 if op is aten.searchsorted else -1])
        return _BISECTS if isinstance(boundaries.shape[-1], SymInt) else None
    if op in (aten.topk, aten.kthvalue):
        k = node.args[1]
        ranked = traced(k) if isinstance(k, Node) else k
    elif op in (aten.median, aten.nanmedian):
        values = traced(node)[0] if isinstance(traced(node), tuple | list) else traced(node)
        ranked = traced(node.all_input_nodes[0]).numel() // (hint(values.numel()) or 1)
    else:
        return None
    return _SORTS if isinstance(ranked, int | SymInt) and (hint(ranked) or 0) > _SHORT_ROW else None
