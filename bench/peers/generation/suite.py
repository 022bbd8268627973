"""The cases, most of them named `gguf/ROW/MODEL/RECIPE`, and how a table shows each row."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from contest import Cases, Settings, Standing

from generation import speed, starts
from generation.divergence import divergence
from generation.files import RECIPES
from generation.subject import Subject

MODELS = "135M", "1B"


def rate(standing: Standing, who: str) -> str:
    tokens = 1 / standing.seconds[who]
    return f"{tokens:.{int(tokens < 100)}f}"


def seconds(standing: Standing, who: str) -> str:
    return f"{standing.seconds[who]:.2f}"


def megabytes(standing: Standing, who: str) -> str:
    return f"{standing.memory[who] / 1e6:.0f}"


def millinats(standing: Standing, who: str) -> str:
    return f"{1e3 * standing.divergence[who]:.2f}"


@dataclass
class Row:
    title: str
    measure: Callable[[Subject], Standing]
    show: Callable[[Standing, str], str]
    models: tuple[str, ...] = MODELS


# The cold start comes first, and leaves its store to the others.
ROWS = {
    "cold": Row("First token with cold caches, s", starts.cold_start, seconds),
    "warm": Row("First token in a second process, s", starts.warm_start, seconds),
    "memory": Row("Peak memory, MB", starts.peak_memory, megabytes),
    "decode_int8": Row("Decoding, tokens/s", speed.decoding_int8, rate),
    "decode_float": Row("Decoding with float activations, tokens/s", speed.decoding_float, rate),
    "batch8": Row("Decoding at batch 8, tokens/s", speed.decoding_batch, rate),
    "after4096": Row("Decoding after 4,096 tokens, tokens/s", speed.decoding_late, rate),
    "prompt": Row("A prompt of 512 tokens, tokens/s", speed.prompt, rate),
    "divergence": Row("KL divergence, thousandths of a nat", divergence, millinats, ("135M",)),
}

# A file's cases follow each other, and share what has been loaded.
loaded = functools.lru_cache(1)(Subject)


def measure(row: Row, model: str, recipe: str, settings: Settings) -> Standing:
    return row.measure(loaded(model, recipe, settings.stores))


def decoding_experts(settings: Settings) -> Standing:
    return speed.decoding_experts(loaded("experts", "Q4_0", settings.stores))


def cases() -> Cases:
    for model in MODELS:
        for recipe in RECIPES:
            for name, row in ROWS.items():
                if model in row.models:
                    yield f"gguf/{name}/{model}/{recipe}", partial(measure, row, model, recipe)
    yield "experts/decode_int8/Q4_0", decoding_experts
    yield "gguf_growth/layers/cold", partial(starts.ten_times_the_layers, is_cold=True)
    yield "gguf_growth/layers/warm", partial(starts.ten_times_the_layers, is_cold=False)
    yield "gguf_growth/context", starts.ten_times_the_context
