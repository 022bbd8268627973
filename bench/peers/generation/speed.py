"""The time that a token takes, in a prompt and in decoding."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from contest import LLAMA_CPP, OURS, PLAIN_READ, Standing

from generation import llama
from generation.bandwidth import plain_read
from generation.subject import Subject, check_tokens, generate

hf: Any = transformers

TURNS = 7  # Of decoding, after one that warms both sides.
BYTES_IN_A_TURN = 2 << 30  # Of weights that are read, which sets the number of tokens.
SHORT_PROMPT, LONG_PROMPT, BATCH = 16, 512, 8
LONG_CONTEXT, PASSAGE = 4096, 128
SECONDS_OF_PROMPTS = 6

# From the tokens that went into our last steps to someone else's seconds for such a step.
Turn = Callable[[list[llama.Tokens]], float]


class Follower:
    """llama.cpp, decoding the tokens that we chose."""

    def __init__(self, context: llama.Context) -> None:
        self._context = context
        self.logits: list[llama.Logits] = []

    def __call__(self, steps: list[llama.Tokens]) -> float:
        seconds = 0.0
        for tokens in steps:
            start = time.perf_counter()
            logits = self._context.feed(tokens)
            logits.argmax(-1)
            seconds += time.perf_counter() - start
            self.logits.append(logits.copy())
        return seconds / len(steps)


class Relay:
    """A streamer that stops our clock after every few tokens, and gives the others their turns."""

    def __init__(self, turn: int, others: Sequence[Turn]) -> None:
        self._turn, self._others = turn, others
        self._start = 0.0
        self._tokens: list[llama.Tokens] = []
        self.rounds: list[list[float]] = []  # Our seconds for a step, and then the others'.

    def put(self, tokens: torch.Tensor) -> None:
        if tokens.ndim == 2:  # The prompt.
            return
        self._tokens.append(tokens.numpy()[:, None])
        if (len(self._tokens) - 1) % self._turn == 0:
            if steps := self._tokens[-self._turn - 1 : -1]:
                ours = (time.perf_counter() - self._start) / self._turn
                self.rounds.append([ours, *(other(steps) for other in self._others)])
            self._start = time.perf_counter()

    def end(self) -> None: ...


def tokens_in_a_turn(subject: Subject) -> int:
    return min(max(BYTES_IN_A_TURN // subject.theirs.weight_bytes, 3), 16)


def new_tokens(subject: Subject) -> int:
    return 1 + (1 + TURNS) * tokens_in_a_turn(subject)


def race_decoding(
    subject: Subject,
    model: Any,
    prompts: llama.Tokens,
    contexts: Sequence[llama.Context],
    others: Mapping[str, Turn] | None = None,
    **settings: Any,
) -> Standing:
    """The contexts have been fed the prompts, and the fastest counts."""
    followers, others = list(map(Follower, contexts)), others or {}
    relay = Relay(tokens_in_a_turn(subject), [*others.values(), *followers])
    tokens = generate(model, prompts, new_tokens(subject), streamer=relay, **settings)
    for follower in followers:
        check_tokens(tokens[:, 1:], np.stack(follower.logits, 1))
    seconds = (np.median(relay.rounds[1:], 0) / len(prompts)).tolist()
    named = dict(zip((OURS, *others), seconds, strict=False))
    return Standing(named | {LLAMA_CPP: min(seconds[len(named) :])})


def after_short_prompts(subject: Subject, batch: int) -> tuple[llama.Tokens, list[llama.Context]]:
    prompts = subject.text(batch, SHORT_PROMPT)
    contexts = subject.contexts(SHORT_PROMPT + new_tokens(subject), batch)
    for context in contexts:
        context.feed(prompts)
    return prompts, contexts


def decoding_int8(subject: Subject) -> Standing:
    read = plain_read(subject.theirs.weight_bytes)
    others: dict[str, Turn] = {PLAIN_READ: lambda _: read()}
    return race_decoding(subject, subject.ours, *after_short_prompts(subject, 1), others)


def decoding_float(subject: Subject) -> Standing:
    return race_decoding(subject, subject.load(None), *after_short_prompts(subject, 1))


def decoding_experts(subject: Subject) -> Standing:
    """With no plain read beside it, since a token reads only some of the weights."""
    return race_decoding(subject, subject.ours, *after_short_prompts(subject, 1))


def decoding_batch(subject: Subject) -> Standing:
    return race_decoding(subject, subject.ours, *after_short_prompts(subject, BATCH))


@torch.no_grad()
def repeated_cache(model: Any, passage: llama.Tokens, times: int) -> Any:
    """As `llama.Context.repeat` leaves its own: each copy's keys are rotated to their place."""
    from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding, apply_rotary_pos_emb

    length, cache = passage.shape[1], hf.DynamicCache(config=model.config)
    shifts = torch.arange(length * times)[None] // length * length
    rotation = LlamaRotaryEmbedding(model.config)(torch.empty(0), shifts)
    for at, layer in enumerate(model(torch.from_numpy(passage), use_cache=True).cache.layers):
        keys, values = (x[:, :, :length].repeat(1, 1, times, 1) for x in (layer.keys, layer.values))
        cache.update(apply_rotary_pos_emb(keys, keys, *rotation)[1].to(keys.dtype), values, at)
    return cache


def decoding_late(subject: Subject) -> Standing:
    """Reading a prompt of this length takes minutes, so both sides repeat a passage's cache."""
    passage, times = subject.text(1, PASSAGE), LONG_CONTEXT // PASSAGE
    prompt = np.resize(passage, (1, LONG_CONTEXT + 1))
    contexts = subject.contexts(prompt.size + new_tokens(subject), 2, shared=True)
    for context in contexts:
        context.feed(passage)
        context.repeat(times)
        context.feed(prompt[:, LONG_CONTEXT:])
    cache = repeated_cache(subject.ours, passage, times)
    return race_decoding(subject, subject.ours, prompt, contexts, cache=cache)


def prompt(subject: Subject) -> Standing:
    """The fastest of at least two turns, since our first may compile. Each has a new passage,
    and llama.cpp's other kind of attention."""
    model, contexts = subject.ours, itertools.cycle(subject.contexts(LONG_PROMPT))
    turns: list[tuple[float, float]] = []
    for passage in subject.text(TURNS, LONG_PROMPT)[:, None]:
        context = next(contexts)
        context.clear()
        start = time.perf_counter()
        token = generate(model, passage, 1)
        middle = time.perf_counter()
        logits = context.feed(passage)
        logits.argmax(-1)
        turns.append((middle - start, time.perf_counter() - middle))
        check_tokens(token[:, 0], logits)
        if len(turns) > 1 and np.sum(turns) > SECONDS_OF_PROMPTS:
            break
    ours, theirs = np.min(turns, 0).tolist()
    return Standing({OURS: ours / LONG_PROMPT, LLAMA_CPP: theirs / LONG_PROMPT})
