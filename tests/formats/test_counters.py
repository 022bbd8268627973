"""On CUDA, a one-row layer asks for its stored weights about once, and spills nothing."""

import json
import subprocess

import pytest
import torch
from formats import FORMATS
from kernsmith.backend import native

N, K = 1024, 2048
SECTOR_BYTES = 32
READS_MORE = {
    "GPTQ3": "zero points that straddle two words are loaded lane by lane",
    "HQQ3": "a word holds codes of ten far-apart rows, and each of them loads it",
}


@pytest.fixture
def explain(compile_for_sim, monkeypatch, build_dir, db, tmp_path):
    """The descriptor that the backend makes of a layer, and what the command says of it."""
    descriptors, compile_together = [], native.compile_together

    def watch(sources, *rest):
        descriptors.extend(descriptor for descriptor, _ in sources)
        return compile_together(sources, *rest)

    def explain(function, *arguments, binds_weights=False):
        monkeypatch.setattr(native, "compile_together", watch)
        compile_for_sim(function)(*arguments)
        [descriptor] = descriptors
        layer = json.loads(descriptor)
        for tensor in layer["inputs"]:
            tensor["constant"] = binds_weights and tensor["shape"] != [1, K]
        (tmp_path / "layer.json").write_text(json.dumps(layer))
        flags = ["--device=sim:sm_90", f"--db={db}", "--json"]
        command = [build_dir / "bin/kernsmith", "explain", tmp_path / "layer.json", *flags]
        return json.loads(subprocess.check_output(command))

    return explain


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_sectors_and_spills(explain, request, name):
    kind = FORMATS[name]
    stored = kind.make(N, K)
    [kernel] = explain(kind.linear, torch.randn(1, K).bfloat16(), *stored)["kernels"]
    assert kernel["spill_bytes"] == 0

    # Tables, and lists of groups, serve all columns as the activations do.
    pairs = zip(stored, kind.make(2 * N, K), strict=True)
    shapes = [list(each.shape) for each, wider in pairs if each.shape != wider.shape]
    weights = {tensor["name"] for tensor in kernel["reads"] if tensor["shape"] in shapes}
    assert len(weights) == len(shapes)
    reads = (each for each in kernel["counters"]["buffers"] if each["name"] in weights)
    requested = SECTOR_BYTES * sum(each["sectors"] for each in reads)
    if name in READS_MORE:
        request.applymarker(pytest.mark.xfail(reason=READS_MORE[name], strict=True))
    assert 0.95 <= requested / sum(tensor.nbytes for tensor in stored) <= 1.1


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FORMATS if "g_idx" not in name])
def test_sectors_and_spills_once_repacked(explain, name):
    kind = FORMATS[name]
    stored = kind.make(N, K)
    explained = explain(kind.linear, torch.randn(1, K).bfloat16(), *stored, binds_weights=True)
    [kernel], [repacking] = explained["kernels"], explained["repacking"]
    assert kernel["spill_bytes"] == 0
    reads = (each for each in kernel["counters"]["buffers"] if "packed" in each["name"])
    requested = SECTOR_BYTES * sum(each["sectors"] for each in reads)
    assert 0.9 <= requested / repacking["packed_bytes"] <= 1.1
