"""Sizes and Python numbers that vary between calls."""

import torch


def check_calls(backend, function, *calls, **options):
    compiled = backend.compile(function, dynamic=True, **options)
    for arguments in calls:
        backend.check(function, *arguments, compiled=compiled)


def test_a_slice_of_one_row_broadcasts(backend):
    def function(table, x, position):
        return x + table[position : position + 1]

    check_calls(backend, function, *((torch.randn(9, 4), torch.randn(5, 4), i) for i in (2, 8)))


def test_a_chunk_of_one_row_broadcasts(backend):
    calls = ((torch.randn(rows, 4), torch.randn(5, 4)) for rows in (3, 2))
    check_calls(backend, lambda table, x: table.chunk(2)[1] + x, *calls)


def test_an_int_larger_than_any_size(backend):
    def function(x, seed):
        return x + seed if seed > 0 else x

    check_calls(backend, function, (torch.arange(4), 5), (torch.arange(4), 2**60 + 1))


def test_a_size_that_is_a_rounded_float(cpu):
    def function(x):
        steps = torch.arange(0, len(x), 0.75)
        return steps.expand(2, -1).reshape(-1) * 2, steps.view(1, -1).roll(1)

    check_calls(cpu, function, [torch.randn(5)], [torch.randn(8)], fallback=True)


def test_a_0_dim_half_is_scaled_by_numbers_beyond_its_range(backend):
    def function(loss, scale, count):
        return loss * scale, loss / count

    loss = torch.tensor(0.25).half()
    check_calls(backend, function, *((loss, float(n), n) for n in (3, 5, 70000, 2**17)))


def test_a_float_that_varies_is_scaled_by_alpha(cpu):
    def function(x, step):
        return torch.add(x, step, alpha=3), torch.sub(x, step, alpha=0.5)

    check_calls(cpu, function, *((torch.randn(4), step) for step in (0.3, 1.5)))
