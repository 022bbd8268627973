"""Ops of several tensors lay their results out as eager does, however their operands lie."""

import pytest
import torch
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.strides import with_eager_strides
from torch.fx.experimental.proxy_tensor import make_fx

aten = torch.ops.aten

LAYOUTS = {
    "contiguous": lambda x: x.view(2, 3, 4),
    "permuted": lambda x: x.view(4, 2, 3).permute(1, 2, 0),
    "exchanged": lambda x: x.view(3, 2, 4).transpose(0, 1),
    "expanded": lambda x: x[:12].view(4, 3).t().expand(2, 3, 4),
    "narrower": lambda x: x[:12].view(4, 3).t(),
    "0-dim": lambda x: x[0],
}
PAIRS = [
    ("permuted", "contiguous"),
    ("contiguous", "permuted"),
    ("expanded", "exchanged"),
    ("narrower", "contiguous"),
    ("0-dim", "permuted"),
]
UNTAGGED = "floor_divide heaviside isclose rsub __and__ __or__ __xor__ __lshift__ __rshift__"


def steps(tensor):
    return [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def ops_of_several_tensors():
    names = sorted(name[6:] for name in torch._C._dispatch_get_all_op_names() if "aten::" in name)
    for packet, _, overload in (name.partition(".") for name in names):
        op = getattr(getattr(aten, packet), overload or "default")
        kinds = [str(each.type) for each in op._schema.arguments if not each.has_default_value()]
        is_pointwise = torch.Tag.pointwise in op.tags or packet in UNTAGGED.split()
        if is_pointwise and not op._schema.is_mutable and kinds[1:] and set(kinds) == {"Tensor"}:
            yield op, len(kinds)


@pytest.mark.parametrize(
    "device",
    [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)],
)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtypes", ["float32 float32", "int32 int32", "int32 float32", "bool half"])
def test_every_op_is_traced_with_eagers_strides(dtypes, device):
    first, rest = (
        torch.ones(24, dtype=getattr(torch, name), device=device) for name in dtypes.split()
    )
    table, wrong, checked = with_eager_strides(decompositions()), [], 0
    for op, count in ops_of_several_tensors():
        for a, b in PAIRS:
            operands = [LAYOUTS[a](first), *(LAYOUTS[b](rest) for _ in range(count - 1))]
            try:
                eagers = op(*operands)
            except (RuntimeError, TypeError):
                continue
            if isinstance(eagers, torch.Tensor) and not eagers.is_complex():
                graph = make_fx(lambda *x, op=op: op(*x), table, "fake")(*operands).graph
                checked += 1
                if steps(graph.output_node().args[0].meta["val"]) != steps(eagers):
                    wrong.append(f"{op} of {a} and {b}")
    assert not wrong, "\n".join(wrong)
    assert checked > 100


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_composed_ops_give_eagers_results_on_mixed_layouts(backend, dynamic):
    def function(a, b, c):
        flat = a.copysign(b).reshape(-1)
        return (
            a.copysign(b),
            b.copysign(a),
            a // b,
            a.xlogy(b),
            c.logical_and(a),
            a.copysign(-1),
            flat,
        )

    names = "permuted", "contiguous", "expanded"
    backend.check(function, *(LAYOUTS[name](torch.randn(24)) for name in names), dynamic=dynamic)
