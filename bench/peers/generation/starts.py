"""The time to the first token and the peak memory, in new processes, and how they grow."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from contest import LLAMA_CPP, OURS, Settings, Standing

from generation.subject import Subject, check_tokens

PROMPT = 16
WARM_RUNS = 2
GROWING_PROMPT = 800


@dataclass
class Run:
    tokens: list[int]
    times: list[float]  # Of each token, from the call that loads the model.
    memory: int  # The peak, beyond what the import left.


def in_new_process(who: str, subject: Subject, length: int) -> Run:
    prompt = subject.text(1, length)
    request = who, torch.get_num_threads(), str(subject.path), *prompt.tolist(), str(subject.store)
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.getenv("PYTHONPATH")])]
    with tempfile.TemporaryDirectory() as scratch:
        places = {"PYTHONPATH": os.pathsep.join(paths), "TMPDIR": scratch}
        command = [sys.executable, "-m", "generation.new_process"]
        output = subprocess.check_output(
            command, input=json.dumps(request), env=os.environ | places, text=True
        )
    run = Run(**json.loads(output.splitlines()[-1]))
    if who == OURS:
        context, tokens = subject.context(length + len(run.tokens)), np.array(run.tokens)
        context.feed(prompt[:, :-1])
        history = np.append(prompt[:, -1], tokens[:-1])[None]
        check_tokens(tokens, context.feed(history, all_logits=True))
    return run


@functools.lru_cache(1)
def cold_run(subject: Subject) -> Run:
    assert not subject.store.exists(), "cases that fill the store must come after these"
    return in_new_process(OURS, subject, PROMPT)


@functools.lru_cache(1)
def warm_runs(subject: Subject) -> dict[str, Run]:
    """Each side's quickest."""
    cold_run(subject)
    sides = OURS, LLAMA_CPP
    turns = [{who: in_new_process(who, subject, PROMPT) for who in sides} for _ in range(WARM_RUNS)]
    return {who: min((turn[who] for turn in turns), key=lambda run: run.times[0]) for who in sides}


def cold_start(subject: Subject) -> Standing:
    """llama.cpp keeps no cache, so any of its runs is cold."""
    ours = cold_run(subject)
    return Standing({OURS: ours.times[0], LLAMA_CPP: warm_runs(subject)[LLAMA_CPP].times[0]})


def warm_start(subject: Subject) -> Standing:
    return Standing({who: run.times[0] for who, run in warm_runs(subject).items()})


def peak_memory(subject: Subject) -> Standing:
    return Standing({}, {who: run.memory for who, run in warm_runs(subject).items()})


@functools.cache
def narrow_run(stores: Path, layers: int, length: int, *, is_cold: bool) -> Run:
    if not is_cold:
        narrow_run(stores, layers, GROWING_PROMPT, is_cold=True)
    return in_new_process(OURS, Subject(f"narrow{layers}", "Q4_0", stores), length)


def ten_times_the_layers(settings: Settings, *, is_cold: bool) -> Standing:
    """The time is the whole run's."""
    sizes = {"1x": 4, "10x": 40}
    runs = {
        name: narrow_run(settings.stores, layers, GROWING_PROMPT, is_cold=is_cold)
        for name, layers in sizes.items()
    }
    memory = {name: run.memory for name, run in runs.items()}
    return Standing({name: run.times[-1] for name, run in runs.items()}, memory)


def ten_times_the_context(settings: Settings) -> Standing:
    """The time is a new token's, since a prompt's work grows with the square of its length."""
    sizes = {"1x": GROWING_PROMPT, "10x": 10 * GROWING_PROMPT}
    runs = {name: narrow_run(settings.stores, 4, n, is_cold=False) for name, n in sizes.items()}
    seconds = {name: float(np.median(np.diff(run.times))) for name, run in runs.items()}
    return Standing(seconds, {name: run.memory for name, run in runs.items()})
