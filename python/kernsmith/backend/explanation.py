"""What `kernsmith.explain` returns, and what `fallback=False` raises."""

from collections import Counter
from dataclasses import dataclass, field

from kernsmith.backend.roles import Fallback


@dataclass(frozen=True)
class Kernel:
    skeleton: str
    ops: list[str]
    config: str
    tuned: bool
    schedule: str
    shape: str
    remarks: list[str]

    def __str__(self) -> str:
        origin = "tuned" if self.tuned else "default"
        line = f"{self.skeleton}, {self.shape}: {', '.join(self.ops)} [{origin}: {self.config}]"
        return "\n        ".join([line, *self.remarks])


@dataclass
class Explanation:
    """A kernel or a fallback has an entry for each time that it runs in a call, in order."""

    kernels: list[Kernel] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)
    graph_breaks: list[str] = field(default_factory=list)  # "file:line: reason"

    def __str__(self) -> str:
        sections = {
            "Generated kernels": [str(kernel) for kernel in self.kernels],
            "Handed to PyTorch": [f"{entry.op}: {entry.reason}" for entry in self.fallbacks],
        }
        if self.graph_breaks:
            sections["Graph breaks"] = self.graph_breaks
        lines = []
        for title, entries in sections.items():
            lines.append(f"{title}: {len(entries)}")
            lines += [f"  {count:3} x {text}" for text, count in Counter(entries).items()]
        return "\n".join(lines)


def refusal(fallbacks: list[Fallback], graph_breaks: list[str]) -> NotImplementedError:
    lines = [f"\n  what a graph break leaves out, at {place}" for place in graph_breaks]
    lines += [f"\n  {fallback.op}: {fallback.reason}" for fallback in dict.fromkeys(fallbacks)]
    return NotImplementedError(
        "fallback=False, but these ops would run in PyTorch:" + "".join(lines)
    )
