"""Streams, events, CUDA graphs and faults. PyTorch's streams for the CPU show the order of work."""

import subprocess
import sys

import kernsmith
import pytest
import torch
import torch.nn.functional as F
from kernsmith.backend.faults import alarm
from kernsmith.backend.partition import partition
from kernsmith.backend.roles import assign_roles
from torch._dynamo.variables import streams as dynamo_streams
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

A_WHILE = 100_000_000  # Cycles.


class Event:
    """Notes what a tensor holds when it is recorded."""

    def __init__(self, watched, monkeypatch):
        self.watched, self.seen = watched, []
        self.record_event = self.record
        monkeypatch.setattr(dynamo_streams, "_get_event_by_index", lambda _: self)
        monkeypatch.setattr(dynamo_streams, "_get_stream_by_index", lambda _: self)

    def record(self, _):
        self.seen.append(self.watched.tolist())


def test_work_and_updates_are_queued_before_the_event_that_follows_them(cpu, monkeypatch):
    def function(x):
        x.add_(1)
        torch.ops.streams.record_event(0, 0)
        x.mul_(3)
        return x + 1

    x = torch.zeros(2)
    event = Event(x, monkeypatch)
    assert cpu.compile(function)(x).tolist() == [4, 4]
    assert event.seen == [[1, 1]]


def test_no_kernel_is_put_off_past_an_event_inside_a_traced_graph():
    graph = make_fx(lambda x: x.sin().cos(), tracing_mode="fake")(torch.ones(3)).graph
    with graph.inserting_after(list(graph.nodes)[1]):
        graph.call_function(torch.ops.streams.record_event.default, (0, 0))
    host = partition(graph, assign_roles(graph)).host
    order = [str(node.target) for node in host.nodes if "re" in str(node.target)]
    assert order == ["region0", "streams.record_event.default", "region1"]


SEEN = []


@torch.library.custom_op("tests::note_stream", mutates_args=())
def note_stream(x: torch.Tensor) -> torch.Tensor:
    SEEN.append(torch.cpu.current_stream())
    return x.clone()


note_stream.register_fake(torch.empty_like)
note_stream.register_autograd(lambda _, gradient: gradient)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_op_runs_on_its_own_stream(cpu, dynamic):
    side = torch.Stream("cpu")

    def function(x, w):
        y = note_stream(x.sin())
        with torch.autocast("cpu", torch.bfloat16), side:
            z = note_stream(y @ w)
        with torch.no_grad(), side:
            scale = z.abs().amax()
        return note_stream(z.reshape(-1) / scale), y

    compiled = cpu.compile(function, dynamic, fallback=True)
    for rows in (3, 5) if dynamic else (3,):
        inputs = torch.randn(rows, 4, requires_grad=True), torch.randn(4, 6)
        SEEN.clear()
        ours = compiled(*inputs)
        assert [isinstance(stream, torch.Stream) for stream in SEEN] == [False, True, False]
        eagers = function(*inputs)
        assert_close(ours, eagers)
        gradients = (torch.autograd.grad(each[0].sum(), inputs[0]) for each in (ours, eagers))
        assert_close(*gradients)


def test_transforms_branches_and_updates_on_a_side_stream(cpu):
    side = torch.Stream("cpu")

    def function(x):
        row = x[1]
        with side:
            row.add_(1)
            slopes = torch.vmap(torch.func.grad(lambda t: t.square().sum()))(x)
            chosen = torch.cond(x.sum() > 0, torch.sin, torch.cos, [slopes])
        return chosen + x, row

    cpu.check(function, torch.randn(3, 4), fallback=True)


@pytest.mark.parametrize("fault", [1, 2, 300, 2**24 - 1])
def test_the_check_fails_once_a_kernel_has_stored_a_fault(fault):
    with FakeTensorMode():
        word, check = alarm(torch.device("cpu"), ["gather: an index is out of range", "long " * 99])
    word.fill_(-1)
    check()
    word.fill_(fault)
    with pytest.raises(RuntimeError, match="gather: an index is out of range"):
        check()


# On a real GPU. A wait that is missing shows as stale data, since the stream is kept busy.


def normalise(x):
    return (x - x.mean(0)).softmax(-1)


@pytest.mark.gpu
def test_kernels_run_on_the_current_stream(gpu):
    compiled, x, new = gpu.compile(normalise), torch.zeros(64, 100), torch.randn(64, 100)
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
        x.copy_(new)
        got = compiled(x)
    torch.cuda.synchronize()
    assert_close(got, normalise(new))


@pytest.mark.gpu
@pytest.mark.parametrize("join", ["event", "stream"])
def test_a_side_stream_inside_compiled_code(gpu, join):
    side, done = torch.cuda.Stream(), torch.cuda.Event()

    def function(x, y):
        with torch.cuda.stream(side):
            doubled = x * 2
            done.record()
        shifted = y + 1
        if join == "event":
            done.wait()
        else:
            torch.cuda.current_stream().wait_stream(side)
        return doubled + shifted

    compiled, x, y = gpu.compile(function), torch.zeros(1000), torch.ones(1000)
    for value in (1, 2, 3):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(A_WHILE)
            x.fill_(value)
        assert compiled(x, y).tolist() == [2 * value + 2] * 1000


@pytest.mark.gpu
def test_an_event_inside_compiled_code_follows_the_work_before_it(gpu):
    reader, ready = torch.cuda.Stream(), torch.cuda.Event()

    def function(x):
        y = x * 2
        ready.record()
        return y, x.cumsum(0)

    compiled = gpu.compile(function)
    for value in (1, 2, 3):
        x = torch.full([1000], float(value))
        torch.cuda._sleep(A_WHILE)
        y, _ = compiled(x)
        with torch.cuda.stream(reader):
            ready.wait()
            assert y.tolist() == [2 * value] * 1000


def captured(function, *arguments):
    function(*arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function(*arguments)
    return graph, result


@pytest.mark.gpu
def test_a_captured_function_replays_after_it_is_gone(gpu):
    def function(tokens, table, cache, weight):
        cache[tokens[:1]] = table[tokens[:1]]
        return normalise(F.embedding(tokens, table) @ weight) / 3

    inputs = torch.arange(8), torch.randn(50, 32), torch.zeros(50, 32), torch.randn(32, 40)
    graph, result = captured(gpu.compile(function, fallback=True), *inputs)
    torch.compiler.reset()
    for _ in range(3):
        inputs[0].random_(50)
        eagers = [x.clone() for x in inputs]
        launches = kernsmith.stats()["launches"]
        graph.replay()
        assert_close((result, inputs), (function(*eagers), eagers), rtol=1e-4, atol=1e-5)
        assert kernsmith.stats()["launches"] == launches


BAD_INDEX = """
import sys, torch
device, db, how = sys.argv[1:]
torch.cuda.set_device(torch.device(device).index or 0)
table, index = torch.randn(4, 3, device=device), torch.tensor([1, 3], device=device)
compiled = torch.compile(lambda: table[index] * 2, backend="kernsmith", options={"db": db})
compiled()
if how == "replayed":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compiled()
    compiled = graph.replay
compiled()
torch.cuda.synchronize()
print("sound", flush=True)
index.fill_(4)
compiled()
torch.cuda.synchronize()
print("unnoticed", flush=True)
"""


@pytest.mark.gpu
@pytest.mark.parametrize("how", ["called", "replayed"])
def test_a_bad_index_fails_the_next_synchronisation(gpu_name, db, how):
    command = [sys.executable, "-c", BAD_INDEX, gpu_name, db, how]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "sound" in done.stdout, done.stderr
    assert "unnoticed" not in done.stdout
    assert "device-side assert" in done.stderr
    assert "out of range" in done.stdout + done.stderr
