"""A whole graph as one descriptor."""

import kernsmith
import pytest
import torch
from kernsmith.backend.whole_graph import decomposition_table, describe
from torch.fx.experimental.proxy_tensor import make_fx


def graph_of(function, *arguments):
    functional = torch.func.functionalize(function)
    return make_fx(functional, decomposition_table(), "symbolic")(*arguments).graph


def test_it_keeps_names_sizes_and_updates(tmp_path):
    def step(x, weight, total):
        y = torch.relu(x @ weight.T)
        total.add_(y.sum(0))
        return y, y[:, 1:] * x.shape[0]

    weight, total = torch.randn(5, 7), torch.randn(5)
    graph = graph_of(step, torch.randn(3, 7), weight, total.clone())
    descriptor = describe(graph, ["x", "weight", "total"], ["y", "rest"])
    program = kernsmith.compile(descriptor, device="cpu", db=tmp_path / "store")
    assert (program.inputs, program.outputs) == (("x", "weight", "total"), ("y", "rest"))

    x, ours = torch.randn(9, 7), total.clone()
    torch.testing.assert_close((program(x, weight, ours), ours), (step(x, weight, total), total))


def test_it_lists_each_op_that_it_cannot_generate():
    graph = graph_of(lambda x: (x.sort().values + torch.rand_like(x),), torch.randn(4))
    with pytest.raises(NotImplementedError, match=r"(?s)aten\.sort.*aten\.rand_like"):
        describe(graph, ["x"], ["y"])
