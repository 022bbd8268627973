"""The goals of the suites that run beside peers, and the figure that each is judged by."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import geometric_mean

from contest import EAGER, INDUCTOR, LLAMA_CPP, OURS, PLAIN_READ, UNTUNED, Standing
from format_layers import DEQUANTIZED_ONCE, PLAIN_LAYER
from user_kernels import GENERATED
from vision import ONNX_RUNTIME


@dataclass
class Goal:
    work: str
    prefixes: tuple[str, ...]  # Of its cases' names.
    meaning: str
    ratio: Callable[[Standing], float]
    at_least: float = 0  # In the geometric mean, as is the next.
    at_most: float = float("inf")
    each_at_least: float = 0
    each_at_most: float = float("inf")

    def __str__(self) -> str:
        bounds = [
            (self.at_least, "at least {}"),
            (self.at_most, "at most {}"),
            (self.each_at_least, "none below {}"),
            (self.each_at_most, "none above {}"),
        ]
        return "; ".join(text.format(bound) for bound, text in bounds if 0 < bound < float("inf"))


@dataclass
class Outcome:
    goal: Goal
    ratios: list[float]

    @property
    def mean(self) -> float:
        return geometric_mean(self.ratios)

    @property
    def is_met(self) -> bool:
        goal = self.goal
        each_is = all(goal.each_at_least <= ratio <= goal.each_at_most for ratio in self.ratios)
        return each_is and goal.at_least <= self.mean <= goal.at_most


def over(*peers: str) -> Callable[[Standing], float]:
    return lambda standing: standing.speed_up(*peers)


def in_time(a: str, b: str) -> Callable[[Standing], float]:
    return lambda standing: standing.seconds[a] / standing.seconds[b]


def in_memory(a: str, b: str) -> Callable[[Standing], float]:
    return lambda standing: standing.memory[a] / standing.memory[b]


def in_time_per_byte(a: str, b: str) -> Callable[[Standing], float]:
    return lambda standing: in_time(a, b)(standing) / in_memory(a, b)(standing)


VS_INDUCTOR = "Speed over Inductor's", over(INDUCTOR)
VS_EAGER = "Speed over eager's", over(EAGER)
OTHER_WIDTHS = ("products/int2/", "products/int3/", "products/int8/", "products/nf4/")
VS_LLAMA_CPP = "Speed over llama.cpp's", over(LLAMA_CPP)
TIME_OVER_LLAMA_CPP = "Time over llama.cpp's", in_time(OURS, LLAMA_CPP)

GOALS = [
    Goal("Decoding", ("gguf/decode_int8/",), *VS_LLAMA_CPP, at_least=1.2),
    Goal(
        "Decoding",
        ("gguf/decode_int8/",),
        "Share of memory bandwidth",
        over(PLAIN_READ),
        at_least=0.85,
    ),
    Goal("Decoding with float activations", ("gguf/decode_float/",), *VS_LLAMA_CPP, at_least=1),
    Goal("A prompt of 512 tokens", ("gguf/prompt/",), *VS_LLAMA_CPP, at_least=1.4),
    Goal("Decoding at batch 8", ("gguf/batch8/",), *VS_LLAMA_CPP, at_least=1),
    Goal("Decoding after 4,096 tokens", ("gguf/after4096/",), *VS_LLAMA_CPP, at_least=1),
    Goal("Decoding a 4-bit mixture of experts", ("experts/",), *VS_LLAMA_CPP, at_least=1),
    Goal(
        "KL divergence from float32",
        ("gguf/divergence/",),
        "Over llama.cpp's",
        lambda standing: standing.divergence[OURS] / standing.divergence[LLAMA_CPP],
        at_most=1.2,
    ),
    Goal("First token in a second process", ("gguf/warm/",), *TIME_OVER_LLAMA_CPP, at_most=4),
    Goal("First token with cold caches", ("gguf/cold/",), *TIME_OVER_LLAMA_CPP, at_most=50),
    Goal(
        "Peak memory",
        ("gguf/memory/",),
        "Over llama.cpp's",
        in_memory(OURS, LLAMA_CPP),
        at_most=1.2,
    ),
    *(
        Goal("Ten times the layers or the context", ("gguf_growth/",), *measure, each_at_most=10)
        for measure in (("Time", in_time("10x", "1x")), ("Memory", in_memory("10x", "1x")))
    ),
    Goal("Unpacking 16M fields of 2 to 8 bits", ("unpack/",), *VS_INDUCTOR, at_least=15),
    Goal(
        "Fused ops at 4,096 x 4,096",
        ("large/",),
        "Speed over the faster of eager and Inductor",
        over(EAGER, INDUCTOR),
        at_least=1.4,
        each_at_least=1,
    ),
    Goal("Fused ops at 64 x 1,024", ("small/",), *VS_INDUCTOR, at_least=1.5),
    Goal("GPT-2, BERT, ViT, Llama", ("models/",), *VS_INDUCTOR, at_least=1.1, each_at_least=1),
    Goal(
        "GPT-2, BERT, ViT, Llama",
        ("models/",),
        "Tuned speed over untuned",
        over(UNTUNED),
        at_least=1,
    ),
    *(
        goal
        for dtype in ("float32", "int8")
        for work, cases in [(f"ResNet-50 and MobileNetV2, {dtype}", (f"vision/{dtype}/",))]
        for goal in (
            Goal(
                work, cases, "Speed over Inductor's, with freezing", over(INDUCTOR), each_at_least=1
            ),
            Goal(work, cases, "Speed over ONNX Runtime's", over(ONNX_RUNTIME)),
        )
    ),
    Goal("Top-k of 128,000 logits", ("selection/topk/",), *VS_EAGER, each_at_least=2),
    Goal(
        "Default configs",
        ("unpack/", "large/", "small/"),
        "Time over tuned",
        in_time(UNTUNED, OURS),
        at_most=1.3,
    ),
    Goal(
        "The models' peak memory",
        ("models/",),
        "Over Inductor's",
        in_memory(OURS, INDUCTOR),
        each_at_most=1.1,
    ),
    Goal("Ten times the rows", ("growth/",), "Time", in_time("10x", "1x"), at_most=12),
    Goal("Ten times the rows", ("growth/",), "Memory", in_memory("10x", "1x"), at_most=12),
    Goal(
        "4-bit layer, batches 1 and 4",
        ("products/int4/",),
        "Speed over PyTorch's 4-bit kernel",
        over(),
        each_at_least=1.25,
    ),
    Goal("2-, 3-, 8-bit and NF4 layers", OTHER_WIDTHS, *VS_INDUCTOR, each_at_least=10),
    Goal(
        "Real formats, untuned, batch 1",
        ("formats/",),
        "Time over the plain 4-bit layer's, per stored byte",
        in_time_per_byte(UNTUNED, PLAIN_LAYER),
        at_most=1.5,
        each_at_most=3,
    ),
    Goal(
        "Real formats, untuned, 64 rows",
        ("formats64/",),
        "Speed over dequantising once for PyTorch's product",
        lambda standing: min(in_time(peer, UNTUNED)(standing) for peer in DEQUANTIZED_ONCE),
        each_at_least=1,
    ),
    Goal("float32 gemm", ("products/gemm/float32/",), *VS_EAGER, at_least=0.9),
    Goal("bfloat16 gemm", ("products/gemm/bfloat16/",), *VS_EAGER, at_least=0.9),
    Goal(
        "A user's CPU kernel",
        ("own/distances/",),
        "Speed over its default",
        over(UNTUNED),
        at_least=1,
    ),
    Goal(
        "A call of a user's kernel",
        ("own/call/",),
        "Time over a generated kernel's",
        in_time(OURS, GENERATED),
        at_most=1.1,
    ),
]


def judge(standings: Mapping[str, Standing], goals: Iterable[Goal] = GOALS) -> Iterator[Outcome]:
    for goal in goals:
        cases = [each for name, each in standings.items() if name.startswith(goal.prefixes)]
        if cases:
            yield Outcome(goal, [goal.ratio(each) for each in cases])
