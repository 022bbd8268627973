"""A seeded sample of PyTorch's OpInfo entries. conformance.py runs them all."""

import random
import re

import conformance
import pytest
import torch
from kernsmith.backend import translations
from kernsmith.backend.options import read_options


def verdicts(backend, cases, samples=1):
    options = read_options(None, backend.options | {"fallback": True})
    setting = conformance.Setting(options, samples, device=str(torch.get_default_device()))
    with conformance.traceable_seeding(), torch.device("cpu"):
        outcomes = {
            (entry.full_name, name): conformance.judge(entry, getattr(torch, name), setting)
            for entry, name in cases
        }
    return {case: outcome for case, outcome in outcomes.items() if outcome}


@pytest.mark.parametrize("count", [24, pytest.param(100, marks=pytest.mark.slow)])
def test_a_sample_has_no_wrong_result(backend, count):
    cases = [(entry, name) for entry in conformance.opinfo.op_db for name in conformance.DTYPES]
    outcomes = verdicts(backend, random.Random(f"{backend.device} {count}").sample(cases, count))
    assert {case: o.detail for case, o in outcomes.items() if o.verdict == "wrong"} == {}
    assert sum(o.verdict == "generated" for o in outcomes.values()) > len(outcomes) // 2


@pytest.mark.slow
def test_all_samples_of_selection_and_windows_are_generated(backend):
    names = re.compile(
        r"topk|m?sort|argsort|kthvalue|(nan)?median|searchsorted|bucketize|histc|grid_sampler_.d|"
        r"nn\.functional\.(conv(_transpose)?.d|(adaptive_)?(max|avg)_pool.d|grid_sample)"
    )
    entries = (entry for entry in conformance.opinfo.op_db if names.fullmatch(entry.full_name))
    outcomes = verdicts(backend, [(entry, "float32") for entry in entries], samples=0)
    assert len(outcomes) == 31
    assert {case: o.detail for case, o in outcomes.items() if o.verdict != "generated"} == {}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_planted_mistranslation_is_wrong(cpu, monkeypatch, dtype):
    monkeypatch.setitem(translations._RULES, torch.ops.aten.sin, lambda w, x: w.op("tanh", x))
    (entry,) = (entry for entry in conformance.opinfo.op_db if entry.full_name == "sin")
    assert [outcome.verdict for outcome in verdicts(cpu, [(entry, dtype)]).values()] == ["wrong"]
