"""`kernsmith.export`, and the folders that it writes, against eager PyTorch."""

import json
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace
from typing import NamedTuple

import kernsmith
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

DEVICES = ["cpu", "sim"]


class Function(nn.Module):
    """Its keywords become buffers."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.forward = function.__get__(self)
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(48, 16)
        self.unused = nn.Linear(4, 4)
        self.head = nn.Linear(16, 48, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("seen", torch.zeros(16))

    def forward(self, ids, *, gain):
        hidden = self.embed(ids)
        self.seen += hidden.sum(0)
        return {"logits": self.head(hidden * gain + self.seen)}


IDS, GAIN = torch.tensor([3, 47, 0]), torch.linspace(0, 1, 16)


def new_tied():
    torch.manual_seed(0)
    return Tied().requires_grad_(False)


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "tied"
    shapes = {"ids": {0: Dim("tokens", min=1, max=4)}, "gain": None}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNSMITH_DB", str(folder.parent / "kernels.db"))
        kernsmith.export(new_tied(), (IDS,), folder, {"gain": GAIN}, shapes, arch=DEVICES)
    return folder


def exported(folder, module, *args, **settings):
    kernsmith.export(module, args, folder, arch="cpu", **settings)
    return kernsmith.load(folder, "cpu")


@pytest.mark.parametrize("device", DEVICES)
def test_a_program_follows_its_module_from_call_to_call(tied, device):
    program, module = kernsmith.load(tied, device), new_tied()
    assert (program.inputs, program.outputs) == (("ids", "gain"), ("logits",))
    for ids in (IDS, IDS[:1], torch.arange(4)):
        assert_close(program(ids, gain=GAIN), module(ids, gain=GAIN)["logits"])
    with pytest.raises(ValueError, match=r"'tokens' has bounds \[1, 4\]"):
        program(torch.arange(5), GAIN)
    assert program.stats()["compiles"] == program.stats()["cache_hits"] == 0


def test_state_belongs_to_one_program_and_can_be_set(tied):
    module = new_tied()
    first = module(IDS, gain=GAIN)["logits"]
    program = kernsmith.load(tied, "cpu")
    program(IDS, GAIN)
    seen = torch.from_dlpack(program.state["seen"])
    assert_close(seen, module.seen)
    assert_close(kernsmith.load(tied, "cpu")(IDS, GAIN), first)
    resumed = kernsmith.load(tied, "cpu", constants={"seen": seen})
    assert_close(resumed(IDS, GAIN), module(IDS, gain=GAIN)["logits"])
    seen.zero_()
    assert_close(program(IDS, GAIN), first)
    with pytest.raises(TypeError, match="holds values that its files lack"):
        pickle.dumps(program)


def test_weights_are_stored_once_under_their_names_and_not_in_the_bundle(tied):
    weights, module = load_file(tied / "weights.safetensors"), new_tied()
    assert_close(weights, {"embed.weight": module.embed.weight, "seen": module.seen})
    assert module.embed.weight[1].numpy().tobytes() not in (tied / "program.ksb").read_bytes()
    assert len({file.stat().st_mode for file in tied.iterdir()}) == 1


def test_it_runs_with_no_pytorch_compiler_or_store(tied, tmp_path):
    script = f"""if True:
        import json, sys, kernsmith, numpy as np
        program = kernsmith.load({str(tied)!r}, "cpu")
        logits = program(np.array({IDS.tolist()}), np.array({GAIN.tolist()}, "f"))
        print(json.dumps(logits.tolist()))
        assert "torch" not in sys.modules
    """
    bare = {**os.environ, "PATH": "", "CXX": "none", "KERNSMITH_DB": str(tmp_path / "none.db")}
    output = subprocess.check_output([sys.executable, "-c", script], env=bare)
    assert_close(torch.tensor(json.loads(output)), new_tied()(IDS, gain=GAIN)["logits"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("device", DEVICES)
def test_the_command_runs_and_checks_a_folder(tied, device, build_dir, tmp_path):
    np.save(tmp_path / "ids.npy", IDS.numpy())
    np.save(tmp_path / "gain.npy", GAIN.numpy())
    run = [build_dir / "bin/kernsmith", "run", tied, "--device", device]
    files = [f"--input={name}={name}.npy" for name in ("ids", "gain")]
    files += [f"--output={name}={name}.npy" for name in ("logits", "seen")]
    subprocess.run([*run, *files], cwd=tmp_path, check=True)
    module = new_tied()
    assert_close(np.load(tmp_path / "logits.npy"), module(IDS, gain=GAIN)["logits"].numpy())
    assert_close(np.load(tmp_path / "seen.npy"), module.seen.numpy())
    subprocess.run(run, check=True)
    assert json.loads(subprocess.check_output([*run, "--check", "--json"]))["check"] == "passed"


def test_wrong_weights_are_named(tied, tmp_path):
    with pytest.raises(ValueError, match=r"has no program\.ksb"):
        kernsmith.load(tmp_path)
    (tmp_path / "program.ksb").write_bytes((tied / "program.ksb").read_bytes())
    file, good = tmp_path / "weights.safetensors", load_file(tied / "weights.safetensors")
    for write, message in [
        (lambda: None, "no such regular file"),
        (lambda: file.write_bytes(b""), "truncated"),
        (lambda: file.write_bytes((tied / file.name).read_bytes()[:-1]), "truncated"),
        (lambda: save_file({"seen": good["seen"]}, file), 'unknown tensor "embed.weight"'),
        (lambda: save_file(good | {"seen": torch.zeros(15)}, file), "'seen' has the shape"),
    ]:
        write()
        with pytest.raises(ValueError, match=f"weights.safetensors: .*{message}"):
            kernsmith.load(tmp_path, "cpu")


class Delay(nn.Module):
    def __init__(self):
        super().__init__()
        self.old, self.older = nn.Buffer(torch.ones(4)), nn.Buffer(torch.zeros(4))
        self.total = nn.Buffer(torch.zeros(4))
        self.elsewhere = SimpleNamespace(old=self.old)  # As transformers holds a cache.

    def forward(self, cache, position, value):
        cache.index_copy_(0, position, value)
        oldest = self.older.clone()
        self.older.copy_(self.old)
        self.elsewhere.old.copy_(value[0])
        self.total = self.total + oldest
        return oldest, self.total


def test_an_input_is_updated_in_place_and_old_values_survive(tmp_path):
    module = Delay()
    ours, eager = torch.zeros(2, 8, 4)
    program = exported(tmp_path, Delay(), torch.zeros(8, 4), torch.tensor([0]), torch.zeros(1, 4))
    for position in (5, 2, 7, 0):
        given = torch.tensor([position]), torch.rand(1, 4)
        assert_close(program(ours, *given), module(eager, *given))
    assert_close(ours, eager)


class Pair(NamedTuple):
    t0: torch.Tensor
    scale: torch.Tensor


def test_names_follow_the_structure_of_arguments_and_results(tmp_path):
    def mix(self, batch, t0, times, scale):
        return Pair(batch["Left"] - batch["right"][0] * times, t0 * scale * self.scale)

    module, x = Function(mix, scale=torch.tensor(3.0)), torch.ones(1).expand(4)
    program = exported(tmp_path, module, {"Left": x, "right": [x]}, x, 5, x)
    assert program.inputs == ("batch.Left", "batch.right.0", "t0", "scale")
    assert (program.constants, program.outputs) == (("scale_",), ("t0_", "scale__"))
    a, b, c, d = torch.rand(4, 4)
    batch = {"Left": a, "right": [b]}
    for each in (program, pickle.loads(pickle.dumps(program))):
        assert_close(each(batch=batch, t0=c, scale=d), tuple(module(batch, c, 5, d)))


def test_a_size_that_the_trace_did_not_follow_is_refused(tmp_path):
    def branch(self, x, pairs, count):
        return (x + count if x.shape[0] % 3 == 0 else -x), pairs.view(-1, 2).flip(1)

    shapes = ({0: Dim.AUTO}, {0: 2 * Dim("half", min=1)}, Dim.DYNAMIC)
    module = Function(branch)
    program = exported(tmp_path, module, torch.ones(4), torch.ones(6), 7, dynamic_shapes=shapes)
    for size in (1, 5):
        given = torch.rand(size), torch.rand(2 * size)
        assert_close(program(*given, dims={"count": 2}), module(*given, 2))
    with pytest.raises(ValueError, match="x_0 = 6"):
        program(torch.rand(6), torch.rand(2), dims={"count": 2})


def test_dropout_asks_for_eval_mode(tmp_path):
    module, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout()), torch.rand(2, 4)
    with pytest.raises(NotImplementedError, match=r"call its eval\(\)"):
        kernsmith.export(module, (x,), tmp_path)
    assert_close(exported(tmp_path, module.eval(), x)(x), module(x))


def test_a_failed_export_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    x = torch.rand(1, 1, 4)
    doubles = Function(lambda self, x: x * self.by, by=torch.tensor([2.0]))
    program = exported(tmp_path, doubles, x)
    (tmp_path / "notes").write_text("mine")
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    foreign = Function(lambda self, x: x.lgamma() + torch.rand_like(x) + x.nonzero().sum())
    with pytest.raises(NotImplementedError, match=r"(?s)lgamma.*rand_like.*nonzero"):
        kernsmith.export(foreign, (x,), tmp_path)
    with pytest.raises(ValueError, match="arch z80"):
        kernsmith.export(doubles, (x,), tmp_path, arch="z80")

    def fill_the_disk(weights, path, metadata):
        path.write_bytes(b"half")
        raise OSError("no space left")

    with monkeypatch.context() as patch:
        patch.setattr("kernsmith.exporting.folder.save_file", fill_the_disk)
        for folder in (tmp_path, tmp_path / "new"):
            with pytest.raises(OSError, match="no space left"):
                kernsmith.export(doubles, (x,), folder, arch="cpu")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before

    doubles.by += 1
    assert_close(exported(tmp_path, doubles, x)(x), 3 * x)
    assert_close(program(x), 2 * x)  # It still has the file that it mapped.
    (tmp_path / "program.ksb").unlink()
    with pytest.raises(FileExistsError, match="not from an export"):
        kernsmith.export(doubles, (x,), tmp_path)
