"""Writes results into the docs: cases into results.md, and goals and a chart into performance.md.

The pages are the record. Each section or row is replaced on its own, and the rest stays.
"""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
# A section's families of cases. A case's family is the first part of its name.
SECTIONS = {
    "Beside llama.cpp": ("gguf", "gguf_growth"),
    "A mixture of experts": ("experts",),
    "Image classifiers": ("vision",),
    "Selection": ("selection",),
    "Models under torch.compile": ("models",),
    "Unpacking and fused ops": ("unpack", "large", "small", "growth"),
    "Products and attention": ("products",),
    "Real formats": ("formats", "formats64"),
    "Your own kernels": ("own",),
    "Kernels beside a copy": ("bench_kernels",),
    "Starting": ("bench_latency", "bench_store"),
}
CHARTED = {
    "unpack/": "Unpacking 2 to 8 bits",
    "products/int": "Integer-quantised layers",
    "large/": "Fused ops, 4,096 x 4,096",
    "small/": "Fused ops, 64 x 1,024",
    "products/gemm/": "Dense products",
    "models/": "Whole models",
    "vision/": "Image classifiers",
}


def write_section(title: str, machine: str, tables: dict[str, str]) -> None:
    path = DOCS / "results.md"
    head, *parts = re.split(r"^## (.*)\n", path.read_text(), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    sections[title] = f"\nMeasured on {machine}.\n\n" + "".join(
        f"### {family}\n\n{table}\n\n" for family, table in tables.items()
    )
    text = "".join(f"## {each}\n{sections[each]}" for each in SECTIONS if each in sections)
    path.write_text(head + text)


def write_goals(table: str) -> None:
    """A row is known by its work and its measure."""
    path = DOCS / "performance.md"
    before, old, after = re.split(r"(?<=<!-- goals -->\n)|(?=\n<!-- end -->)", path.read_text())
    rows = {tuple(row.split("|")[1:3]): row for row in f"{old}\n{table}".splitlines()}
    path.write_text(before + "\n".join(rows.values()) + after)


def speed_ups() -> dict[str, float]:
    """Over the fastest peer, for each case in results.md that has one."""
    text = (DOCS / "results.md").read_text()
    return {
        f"{family}/{case}": float(ratio)
        for family, rows in re.findall(r"### (\w+)\n\n.*fastest peer \|\n((?:\|.*\n)+)", text)
        for case, ratio in re.findall(r"^\| (\S+) \|.* \**([\d.]+)\** \|$", rows, re.MULTILINE)
    }


def draw_chart() -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Speed over the fastest peer; a dot is a case")
    for place, prefix in enumerate(CHARTED):
        ratios = [ratio for name, ratio in speed_ups().items() if name.startswith(prefix)]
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
        figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})
