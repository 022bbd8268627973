"""The time that a token takes, in a prompt and in decoding."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import transformers
from contest import LLAMA_CPP, OURS, PLAIN_READ, Standing

from generation import llama
from generation.subject import Subject, check_tokens, generate

hf: Any = transformers

TURNS = 7  # Of decoding, after one that warms both sides.
BYTES_IN_A_TURN = 2 << 30  # Of weights that are read, which sets the number of tokens.
SHORT_PROMPT, LONG_PROMPT, BATCH = 16, 512, 8
LONG_CONTEXT, PASSAGE = 4096, 128
SECONDS_OF_PROMPTS = 6


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Relay:
    """A streamer that stops our clock after every few tokens, while llama.cpp decodes them too."""

    def __init__(
        self, context: llama.Context, turn: int, others: Mapping[str, Callable[[], float]]
    ) -> None:
        self._context, self._turn, self._others = context, turn, others
        self._start = 0.0
        self._tokens: list[llama.Tokens] = []
        self.logits: list[llama.Logits] = []  # llama.cpp's, for each token after our first.
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def put(self, tokens: torch.Tensor) -> None:
        if tokens.ndim == 2:  # The prompt.
            return
        self._tokens.append(tokens.numpy()[:, None])
        if (len(self._tokens) - 1) % self._turn == 0:
            if len(self._tokens) > 1:
                self.seconds[OURS].append((time.perf_counter() - self._start) / self._turn)
                self._follow(self._tokens[-self._turn - 1 : -1])
                for name, other in self._others.items():
                    self.seconds[name].append(other())
            self._start = time.perf_counter()

    def end(self) -> None: ...

    def _follow(self, steps: list[llama.Tokens]) -> None:
        seconds = 0.0
        for tokens in steps:
            start = time.perf_counter()
            logits = self._context.feed(tokens)
            logits.argmax(-1)
            seconds += time.perf_counter() - start
            self.logits.append(logits.copy())
        self.seconds[LLAMA_CPP].append(seconds / len(steps))


def tokens_in_a_turn(subject: Subject) -> int:
    return min(max(BYTES_IN_A_TURN // subject.theirs.weight_bytes, 3), 16)


def new_tokens(subject: Subject) -> int:
    return 1 + (1 + TURNS) * tokens_in_a_turn(subject)


def race_decoding(
    subject: Subject,
    model: Any,
    prompts: llama.Tokens,
    context: llama.Context,
    others: Mapping[str, Callable[[], float]] | None = None,
    **settings: Any,
) -> Standing:
    """The context has been fed the prompts."""
    relay = Relay(context, tokens_in_a_turn(subject), others or {})
    tokens = generate(model, prompts, new_tokens(subject), streamer=relay, **settings)
    check_tokens(tokens[:, 1:], np.stack(relay.logits, 1))
    medians = {who: statistics.median(turns[1:]) for who, turns in relay.seconds.items()}
    return Standing({who: seconds / len(prompts) for who, seconds in medians.items()})


def after_short_prompts(subject: Subject, batch: int) -> tuple[llama.Tokens, llama.Context]:
    prompts = subject.text(batch, SHORT_PROMPT)
    context = subject.context(SHORT_PROMPT + new_tokens(subject), batch)
    context.feed(prompts)
    return prompts, context


def plain_read(size: int) -> Callable[[], float]:
    """Times a read of so many bytes. A product reads several rows at once, and may beat a sum."""
    matrix, vector = torch.ones(size // 4096, 1024), torch.ones(1024)
    return lambda: min(timed(matrix.sum), timed(lambda: matrix @ vector))


def decoding_int8(subject: Subject) -> Standing:
    others = {PLAIN_READ: plain_read(subject.theirs.weight_bytes)}
    return race_decoding(subject, subject.ours, *after_short_prompts(subject, 1), others)


def decoding_float(subject: Subject) -> Standing:
    return race_decoding(subject, subject.load(None), *after_short_prompts(subject, 1))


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
    context = subject.context(prompt.size + new_tokens(subject), 2, shared=True)
    context.feed(passage)
    context.repeat(times)
    context.feed(prompt[:, LONG_CONTEXT:])
    cache = repeated_cache(subject.ours, passage, times)
    return race_decoding(subject, subject.ours, prompt, context, cache=cache)


def prompt(subject: Subject) -> Standing:
    """The fastest of at least two turns, since our first may compile. Each has a new passage."""
    model, context = subject.ours, subject.context(LONG_PROMPT)
    turns: list[tuple[float, float]] = []
    for passage in subject.text(TURNS, LONG_PROMPT)[:, None]:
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
