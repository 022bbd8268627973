"""Random programs of views, in-place updates and PyTorch's own ops, held against eager."""

import random

import pytest
import torch

# `a` and `b` are earlier tensors, and `i` is a Python int. Values stay whole, so results are exact.
VIEWS = """
    {a}.t(); {a}[1:]; {a}[:, ::2]; {a}[:-1, 1:]; {a}[i : i + 1]; {a}[:i]; {a}[i:]; {a}[-i:]
    {a}[i]; {a}[:, -1]; {a}[None]; {a}.view(-1); {a}.flatten(); {a}.diagonal(); {a}.chunk(2)[1]
    {a}.contiguous(); {a}.detach(); {a}.narrow(-1, i, 2); {a}.view({b}.shape)
"""
COMPUTED = """
    {a} + {b}; {a} * {b} % 7; {a} - i; {a}.clone(); {a} * 1; {a}.maximum({b}); {a}.flip(0)
    {a}.sum(0); {a}.amax(-1, keepdim=True); {a}.cumsum(-1); {a}.max(0).values; {a}.roll(i, 0)
    torch.cat([{a}, {b}]); torch.cat([{a}]); torch.stack([{a}, {b}]); {a}.roll(0); {a}.tril(i)
    {a}.masked_fill({b} < 0, 2); torch.full_like({a}, i); torch.zeros({a}.shape)
    {a}.expand(2, *{a}.shape) + {b}; {a}.repeat(1, 1); torch.nn.functional.pad({a}, (0, 0))
    {a}[{b}.long().flatten()[:2] % len({a})]; {a} + torch.arange({a}.shape[-1]); {a}.int().float()
"""
IN_PYTORCH = "{a} @ {b}.t() % 5; {a}.t() @ {b} % 5; {a}.mode(keepdim=True).values + {a}"
UPDATES = """
    {a}.add_(1); {a}.neg_(); {a}.fill_(i); {a}.zero_(); {a}.copy_({b}.clone()); {a}.sub_({b} * 2)
    {a}[i].add_(3); {a}[i : i + 1].copy_({b}.sum(0)); {a}.masked_fill_({b} > 0, -1)
    {a}.index_fill_(0, torch.tensor([1]), 4); {a}.index_add_(0, torch.tensor([0, 0]), {b}[:2] + 1)
"""
KINDS = [
    [template.strip() for line in text.strip().splitlines() for template in line.split(";")]
    for text in (VIEWS, COMPUTED, IN_PYTORCH, UPDATES)
]
CALLS = ((5, 6, 2), (7, 4, 3))  # Rows, columns and `i`.


def arguments(rows, columns, i):
    x, y, z = (torch.randint(-4, 5, [rows + 1, columns]).float() for _ in range(3))
    return x[1:], y[1:].t().contiguous().t(), z[1:].clone(), i


def source(lines, results):
    body = [f"t{index} = {line}" for index, line in enumerate(lines, 3)]
    return "\n    ".join(["def program(t0, t1, t2, i):", *body, f"return {', '.join(results)},"])


def define(text):
    scope = {"torch": torch}
    exec(text, scope)
    return scope["program"]


def is_valid(lines):
    try:
        program = define(source(lines, ["t0"]))
        return all(program(*arguments(*call)) for call in CALLS)
    except (RuntimeError, IndexError):
        return False


def random_source(seed, length=12):
    chance, lines = random.Random(seed), []
    while len(lines) < length:
        names = [f"t{index}" for index in range(3 + len(lines))]
        a, b = chance.choices(names, k=2)
        (templates,) = chance.choices(KINDS, weights=(3, 4, 2, 3))
        line = chance.choice(templates).format(a=a, b=b)
        if is_valid([*lines, line]):
            lines.append(line)
    return source(lines, [f"t{index}" for index in range(3, 3 + length) if chance.random() < 0.6])


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_is_eagers(backend, seed):
    text, dynamic = random_source(seed), seed % 3 == 0
    print(text)
    program = define(text)
    compiled = backend.compile(program, dynamic=dynamic, fallback=True)
    for call in CALLS if dynamic else CALLS[:1]:
        backend.check(program, *arguments(*call), compiled=compiled)
