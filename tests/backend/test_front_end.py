"""What Dynamo and AOTAutograd hand to a backend, and what they get wrong."""

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch.testing import assert_close


def graphs():
    return counters["stats"]["unique_graphs"]


def test_a_graph_with_no_input(backend):
    backend.check(lambda: (torch.arange(6).reshape(2, 3) * 0.5, torch.tensor([1.5, -0.0])))


def test_a_graph_with_nothing_to_compute(backend):
    x = torch.randn(4, 3)
    same, view = backend.compile(lambda x: (x, x.t()[1]))(x)
    assert same is x
    assert view.data_ptr() == x[0, 1].data_ptr()


def test_a_change_of_grad_mode_outlasts_the_call(cpu):
    def function(x):
        torch.set_grad_enabled(False)
        return x + 1

    with torch.enable_grad():
        cpu.compile(function)(torch.ones(3))
        assert not torch.is_grad_enabled()


def test_a_product_with_one_does_not_alias(backend):
    x = torch.ones(4)
    first, second = backend.compile(lambda x: (x * 1, x * 1))(x)
    assert len({x.data_ptr(), first.data_ptr(), second.data_ptr()}) == 3


def test_constants_empty_tensors_and_prims(backend):
    table = list(range(300))

    def function(x, empty):
        wide = torch.ops.prims.convert_element_type(x, torch.float64)
        joined = torch.cat([torch.empty(0), x, empty])
        return wide, joined.sum([]), empty.sum(0), empty + 1, torch.tensor(table)[x.long().abs()]

    backend.check(function, torch.randn(2, 3), torch.empty(0, 3))


def test_asserts_still_fail(cpu):
    def function(x):
        torch._assert_async((x > 0).all(), "x must be positive")
        return x.log()

    compiled = cpu.compile(function)
    cpu.check(function, torch.rand(5) + 1, compiled=compiled)
    with pytest.raises(RuntimeError, match="x must be positive"):
        compiled(-torch.ones(5))


def test_python_numbers_that_change(backend):
    def function(x, counts, scale, offset):
        return x * scale + offset, counts * scale, counts + offset, counts[0] - offset

    compiled = backend.compile(function, dynamic=None)
    tensors = torch.randn(9).bfloat16(), torch.arange(9, dtype=torch.int32)
    for numbers in ((0.5, 3), (1.1, 4)):
        backend.check(function, *tensors, *numbers, compiled=compiled)
    before = graphs()
    for numbers in ((-2.7, -70000), (1e-3, 2**30)):
        backend.check(function, *tensors, *numbers, compiled=compiled)
    assert graphs() == before


def test_dynamic_sizes_add_no_guard(backend):
    def function(x, bias):
        rows, columns = x.shape
        y = F.pad(x + bias, (1, 2)).softmax(-1)
        return y.t().reshape(-1)[: rows * columns // 2] / columns, x.amax(0)

    compiled, before = backend.compile(function, dynamic=True), graphs()
    for rows, columns in ((4, 16), (3, 7), (5, 33), (64, 2), (2, 1030)):
        backend.check(function, torch.randn(rows, columns), torch.randn(columns), compiled=compiled)
    assert graphs() == before + 1


def test_a_size_that_is_one_broadcasts(backend):
    def function(x, y):
        return x[2:] + y

    compiled = backend.compile(function, dynamic=True)
    for rows in (3, 7):
        backend.check(function, torch.randn(rows, 4), torch.randn(5, 4), compiled=compiled)


def test_sizes_that_depend_on_data(backend):
    def function(x):
        kept = x[x > 0]
        return (kept - kept.sum()).exp(), torch.full([kept.numel() + 1], 2.0)

    compiled = backend.compile(function, fallback=True)
    for x in (torch.randn(20), -torch.rand(20), torch.eye(20)[0]):
        backend.check(function, x, compiled=compiled)


def test_attention_stays_whole(cpu):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q * 2, k, v, is_causal=True).relu()

    arguments = torch.randn(3, 2, 2, 5, 8, dtype=torch.float64).unbind()
    cpu.check(attend, *arguments, fallback=True)
    (handed,) = cpu.explain(attend, *arguments, fallback=True).fallbacks
    assert "attention" in handed.op


def test_random_numbers_are_eagers(backend):
    def function(x):
        return F.dropout(x + torch.rand_like(x), 0.5) + torch.randn(3)

    x = torch.randn(40, 3)
    compiled = backend.compile(function, fallback=True)
    results = []
    for candidate in (compiled, function):
        torch.manual_seed(1)
        results.append(candidate(x))
    assert_close(*results)


def shifted_update(a, b):
    a.add_(1)
    return a + b


@pytest.mark.parametrize("dynamic", [False, True])
def test_inputs_that_begin_to_overlap(backend, dynamic):
    compiled = backend.compile(shifted_update, dynamic=dynamic)
    backend.check(shifted_update, torch.randn(6), torch.randn(6), compiled=compiled)
    ours, eagers = torch.arange(12.0), torch.arange(12.0)
    for a, b in ((0, 2), (3, 1), (0, 6), (4, 4)):
        got = compiled(ours[a : a + 6], ours[b : b + 6])
        assert_close(got, shifted_update(eagers[a : a + 6], eagers[b : b + 6]))
        assert_close(ours, eagers)


def test_inputs_that_overlap_elsewhere_than_when_traced(backend):
    compiled = backend.compile(shifted_update)
    ours, eagers = torch.arange(12.0), torch.arange(12.0)
    for a, b in ((0, 2), (1, 3), (4, 1), (0, 6)):
        got = compiled(ours[a : a + 6], ours[b : b + 6])
        assert_close(got, shifted_update(eagers[a : a + 6], eagers[b : b + 6]))
        assert_close(ours, eagers)
    backend.check(shifted_update, torch.randn(6), torch.randn(6), compiled=compiled)


def test_updates_keep_their_order(backend):
    def function(a, b):
        old = a.t() * 2
        product = b @ b
        swapped = a.clone()
        a.copy_(b.t())
        b.copy_(swapped + product)
        return old, a @ b

    backend.check(function, torch.randn(4, 4), torch.randn(4, 4), fallback=True)


def test_a_cache_is_updated_in_place(backend):
    def step(cache, position, value):
        cache[position] = value
        return cache @ value[0]

    arguments = torch.randn(50, 8), torch.tensor([7]), torch.randn(1, 8)
    backend.check(step, *arguments, fallback=True)
    kernels = backend.explain(step, *arguments, fallback=True).kernels
    assert [kernel.ops for kernel in kernels if kernel.skeleton != "product"] == [["index_put"]]


@pytest.mark.parametrize("column_major", [False, True])
def test_a_returned_view_of_an_updated_input(backend, column_major):
    def function(cache, start):
        recent = cache[start:]
        cache.masked_fill_(cache > 0, -1)
        return recent, cache.split(start)[1].t()

    cache = torch.randn(7, 6).t()[1:] if column_major else torch.randn(6, 7)[1:]
    backend.check(function, cache, 2, dynamic=True)


def test_a_misaligned_view_after_an_aligned_call(backend):
    def function(x):
        return x.mul_(3).sum(), x + 1

    compiled, memory = backend.compile(function), torch.randn(300)
    for start in (0, 1, 2):
        backend.check(function, memory[start : start + 256], compiled=compiled)


def test_elements_at_odd_addresses(cpu):
    x = torch.frombuffer(bytearray(41), dtype=torch.float32, offset=1).copy_(torch.randn(10))
    assert_close(cpu.compile(lambda x: x * 2)(x), x * 2)


def test_results_have_eagers_strides(backend):
    def function(image, row, strided):
        normed = F.batch_norm(image, row[0], row[0].abs()).relu()
        return normed, image.double(), row.exp(), strided + 1, strided.t().contiguous()

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    backend.check(function, image, torch.randn(3).expand(4, 3), torch.randn(6, 8).t()[::2])


def test_results_with_gaps_or_overlaps(backend):
    backend.check(lambda x: x.t()[::2].slice_scatter(x[:2, :1], 1, 0, 1), torch.randn(5, 4))
    assert backend.compile(lambda: torch.empty_strided([2, 3], [1, 1]))().stride() == (1, 1)


def test_as_strided_sees_pytorchs_memory(backend):
    def function(x):
        y = x.t() + 1
        return y.as_strided([2, 3], [1, 2], 1) * 2, x.as_strided([3], [2]) - 1

    backend.check(function, torch.randn(5, 4)[1:])


def test_as_strided_sees_the_gaps_of_a_copy_into_a_slice(cpu):
    def function(x):
        return torch.ops.aten.copy(x[:, 1], x[:, 0] * 2)[1:].as_strided([4], [1], 4) + 1

    cpu.check(function, torch.randn(5, 4), fallback=True)


def test_a_kernel_whose_strides_differ_from_its_promise(backend):
    @torch.library.custom_op("tests::column_major", mutates_args=())
    def column_major(x: torch.Tensor) -> torch.Tensor:
        return x.t().contiguous().t()

    column_major.register_fake(torch.empty_like)
    x = torch.randn(3, 4)
    assert_close(backend.compile(lambda x: column_major(x) * 2, fallback=True)(x), x * 2)


def test_no_op_is_fatal(backend):
    def function(x):
        spectrum = torch.fft.rfft(x.tanh()) * 2
        chosen = torch.cond(x.sum() > 0, torch.cos, torch.sin, [x])
        return spectrum.abs() + 1, chosen.sort().values.lgamma().neg()

    backend.check(function, torch.randn(3, 8), fallback=True)


def test_an_index_out_of_range_is_an_error(backend):
    if backend.device.startswith("cuda"):
        pytest.skip("there it ends the process's use of the GPU: see test_streams.py")
    compiled, table = backend.compile(F.embedding), torch.randn(4, 3)
    with pytest.raises(RuntimeError, match="out of range"):
        compiled(torch.tensor([1, 4]), table)
    backend.check(F.embedding, torch.tensor([1, 3]), table, compiled=compiled)


@pytest.mark.parametrize("dynamic", [False, True])
def test_training_under_autocast(backend, dynamic):
    layers = torch.nn.Linear(8, 16), torch.nn.LayerNorm(16), torch.nn.GELU(), torch.nn.Linear(16, 5)
    model = torch.nn.Sequential(*layers)

    def loss(x, labels):
        with torch.autocast(x.device.type, torch.bfloat16):
            return F.cross_entropy(model(x), labels)

    compiled = backend.compile(loss, dynamic=dynamic, fallback=True)
    for rows in (6, 11) if dynamic else (6,):
        batch = torch.randn(rows, 8), torch.randint(5, [rows])
        results = [candidate(*batch) for candidate in (compiled, loss)]
        assert_close(*results, rtol=0.01, atol=0.01)
        gradients = [torch.autograd.grad(result, [*model.parameters()]) for result in results]
        assert_close(*gradients, rtol=0.02, atol=0.01)


@pytest.mark.parametrize(
    "results",
    [lambda p, q: (p, q), lambda p, q: (q, p), lambda p, q: (p, q, p), lambda p, q: (q,)],
    ids=["in order", "exchanged", "repeated", "one"],
)
def test_a_lone_region_keeps_the_order_of_inputs_and_results(cpu, results):
    def function(x, y):
        flipped = x.flip(0)
        return results(y - 1, flipped - y)

    cpu.check(function, torch.arange(5), torch.arange(5) * 7)


def test_an_overflow_of_float8_is_this_pytorchs(backend):
    def function(x, out):
        return x.to(torch.float8_e4m3fn).float(), out.copy_(x).float()

    x = torch.tensor([1, 448, 464, 465, -465, 1e6, -torch.inf, torch.nan])
    ours, eagers = (f(x, x.to(torch.float8_e4m3fn)) for f in (backend.compile(function), function))
    torch.testing.assert_close(ours, eagers, equal_nan=True)
