"""What autograd hands to a backward graph."""

import pytest
import torch
from torch.testing import assert_close


def check_gradients(backend, function, *inputs, loss=torch.sum):
    inputs = [x.requires_grad_() for x in inputs]
    candidates = backend.compile(function), function
    assert_close(*(torch.autograd.grad(loss(each(*inputs)), inputs) for each in candidates))


def negated_by_a_flag(y):
    return (torch.complex(torch.ones(()), y).conj() * (1 + 2j)).real


@pytest.mark.parametrize("loss", [negated_by_a_flag, torch.sgn])
def test_a_gradient_that_is_not_in_its_memory(backend, loss):
    check_gradients(backend, lambda x: x.sin().sum(), torch.randn(4), loss=loss)


def test_a_hook_that_makes_saved_tensors_dense(backend):
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.contiguous, lambda x: x):
        check_gradients(backend, torch.mul, torch.randn(4, 8), torch.randn(8).expand(4, 8))


def test_a_graph_is_retained_after_one_that_was_not(cpu):
    def function(w):
        return (w @ w).sin().sum()

    compiled, w = cpu.compile(function, fallback=True), torch.randn(5, 5, requires_grad=True)
    compiled(w).backward()
    loss = compiled(w)
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close(w.grad, torch.autograd.grad(3 * function(w), w)[0])


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_buffer_is_updated_after_its_use(backend, dynamic):
    def function(w, buffer):
        y = (w * (buffer + 1)).sin() * buffer[2:3].clone()
        buffer.add_(1)
        return y.sum()

    w = torch.randn(5, requires_grad=True)
    candidates = backend.compile(function, dynamic=dynamic), function
    assert_close(*(torch.autograd.grad(each(w, torch.ones(5)), w) for each in candidates))


@pytest.mark.parametrize("transposed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_func_grad_through_an_update_of_a_view(backend, transposed):
    def energy(x):
        y = x * 2
        y[:, 1] += 1
        y[1:, ::2].mul_(x[:-1, ::2])
        return y.square().sum()

    x = torch.randn(5, 7)
    backend.check(torch.func.grad(energy), x.t() if transposed else x)
