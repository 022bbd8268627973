"""Writes results into docs/performance.md, as tables and a chart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from contest import LLAMA_CPP, OURS, Standing
from generation.suite import ROWS
from goals import judge

BOOK = Path(__file__).parents[2] / "docs"
CHARTED = {
    "unpack/": "Unpacking 2 to 8 bits",
    "products/int": "Integer-quantised layers",
    "large/": "Fused ops, 4,096 x 4,096",
    "small/": "Fused ops, 64 x 1,024",
    "products/gemm/": "Dense products",
    "models/": "Whole models",
}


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
                "met" if each.is_met else "**missed**",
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


def draw_chart(standings: Mapping[str, Standing]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Speed over the fastest peer; a dot is a case")
    for place, prefix in enumerate(CHARTED):
        ratios = [each.speed_up() for name, each in standings.items() if name.startswith(prefix)]
        colours = ["#1f6fb2" if ratio >= 1 else "#c0392b" for ratio in ratios]
        axes.scatter(ratios, [place] * len(ratios), c=colours, alpha=0.6, linewidths=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(CHARTED)), list(CHARTED.values()))
    axes.set_ylim(len(CHARTED) - 0.5, -0.5)
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(BOOK / "performance.svg", metadata={"Date": None, "Creator": None})


def fill_page(blocks: Mapping[str, str]) -> None:
    """Replaces what lies between `<!-- name -->` and `<!-- end -->`, for each of the names."""
    path = BOOK / "performance.md"
    path.write_text(
        re.sub(
            rf"<!-- ({'|'.join(blocks)}) -->\n.*?<!-- end -->",
            lambda found: f"<!-- {found[1]} -->\n{blocks[found[1]]}\n<!-- end -->",
            path.read_text(),
            flags=re.DOTALL,
        )
    )
