"""Results as Markdown tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from contest import LLAMA_CPP, OURS, Standing
from generation.suite import ROWS
from goals import judge


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(heads), *lines[1:]])


def duration(seconds: float) -> str:
    value, unit = (1e6 * seconds, "µs") if seconds < 1e-3 else (1e3 * seconds, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def goals_table(standings: Mapping[str, Standing]) -> str:
    return table(
        ["Work", "Measure", "Result", "Range", "Goal", ""],
        [
            [
                each.goal.work,
                each.goal.meaning,
                f"{each.mean:.2f}",
                f"{min(each.ratios):.2f} to {max(each.ratios):.2f}",
                str(each.goal),
                ("met" if each.is_met else "**missed**") if str(each.goal) else "",
            ]
            for each in judge(standings)
        ],
    )


def figures(name: str, standing: Standing) -> list[str]:
    """What each goal that covers a case makes of it."""
    return [f"({each.goal.meaning}: {each.mean:.2f})" for each in judge({name: standing})]


def cases_table(standings: Mapping[str, Standing]) -> str:
    names = list(dict.fromkeys(name for each in standings.values() for name in each.seconds))

    def cell(each: Standing, name: str) -> str:
        memory = f", {each.memory[name] / 1e6:.0f} MB" if name in each.memory else ""
        return duration(each.seconds[name]) + memory if name in each.seconds else ""

    def verdict(each: Standing) -> list[str]:
        if OURS not in names:
            return []
        return [f"{each.speed_up():.2f}" if each.speed_up() >= 1 else f"**{each.speed_up():.2f}**"]

    return table(
        ["Case", *names, *(["Over the fastest peer"] if OURS in names else [])],
        [
            [case.partition("/")[2], *(cell(each, name) for name in names), *verdict(each)]
            for case, each in standings.items()
        ],
    )


def gguf_table(standings: Mapping[str, Standing]) -> str:
    """A column for each file, with our figure and llama.cpp's."""
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for name, each in standings.items():
        _, row, model, recipe = name.split("/")
        cell = " / ".join(ROWS[row].show(each, who) for who in (OURS, LLAMA_CPP))
        columns[f"{model} {recipe}"][row] = cell
    rows = [[ROWS[row].title, *(each.get(row, "") for each in columns.values())] for row in ROWS]
    return table([f"{OURS} / {LLAMA_CPP}", *columns], [row for row in rows if any(row[1:])])
