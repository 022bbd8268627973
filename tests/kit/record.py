"""usage: record.py FOLDER

Records programs with bound constants for the GPU kit, whose machine may have too old a transformers
to make them. A recording has a descriptor, its constants, and calls with their expected results.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests/models"), str(ROOT / "bench/peers")]

import kernsmith  # noqa: E402
import torch  # noqa: E402
from formats import FORMATS  # noqa: E402
from kernsmith.exporting.tracing import trace  # noqa: E402
from test_architectures import FAMILIES  # noqa: E402
from tiny import padded, tiny_model, write_gguf  # noqa: E402

PROMPT, TOKENS = 13, 18


def model(family, tolerance=2e-4, **options):
    """A padded batch's prompt, and then its tokens one by one, with transformers' logits."""
    theirs = tiny_model(family, **FAMILIES[family])
    # Compiling is the kit's part.
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(kernsmith, "compile"):
        path = write_gguf(theirs, Path(folder, "model.gguf"))
        ours = kernsmith.from_pretrained(path, device="cpu", db=Path(folder, "db"), **options)
        descriptor, constants = ours.kernsmith.describe({})
        constants = {name: torch.tensor(array) for name, array in constants.items()}
    ids, mask = padded(2, TOKENS).values()
    positions, cache, calls = (mask.cumsum(1) - 1).clamp(min=0), None, []
    for past, end in [(0, PROMPT), *((at, at + 1) for at in range(PROMPT, TOKENS))]:
        inputs = {"input_ids": ids[:, past:end], "position_ids": positions[:, past:end]}
        inputs["attention_mask"] = mask[:, :end].bool()
        result = theirs(**inputs, cache=cache)
        cache, kept = result.cache, min(end - past, 4)  # Padding's logits mean nothing.
        dims = {"batch": 2, "new": end - past, "past": past, "capacity": 32, "kept": kept}
        calls.append((inputs, dims, result.logits[:, -kept:].clone()))
    return descriptor, constants, calls, tolerance


class Layer(torch.nn.Module):
    def __init__(self, kind, n, k):
        super().__init__()
        self.kind = kind
        for at, tensor in enumerate(kind.make(n, k)):
            self.register_buffer(f"stored{at}", tensor)

    def forward(self, x):
        return self.kind.linear(x, *self.buffers())


def layer(kind):
    """A count of rows for each schedule, with PyTorch's product in float64."""
    n, k = -(-37 // kind.n_step) * kind.n_step, -(-512 // kind.k_step) * kind.k_step
    module, xs = Layer(kind, n, k), [torch.randn(rows, k).bfloat16() for rows in (1, 4, 20)]
    descriptor, constants, _ = trace(module, (xs[1],), {}, ({0: torch.export.Dim("rows")},))
    calls = [({"x": x}, {"rows": len(x)}, module(x.double()).float()) for x in xs]
    return descriptor, dict(constants), calls, 1e-2


def recordings():
    for family in FAMILIES:
        yield family, model(family)
    yield "llama-int8", model("llama", 5e-2, activations="int8")
    yield "llama-bfloat16", model("llama", 5e-2, dtype=torch.bfloat16)
    yield "llama-float16-int8", model("llama", 5e-2, dtype=torch.float16, activations="int8")
    for name, kind in FORMATS.items():
        yield f"layer-{name}", layer(kind)


if __name__ == "__main__":
    (target,) = map(Path, sys.argv[1:])
    target.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for stale in target.glob("*.pt"):
        stale.unlink()
    for title, recording in recordings():
        torch.save(recording, target / f"{title}.pt")
