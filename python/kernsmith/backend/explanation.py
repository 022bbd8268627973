"""What `kernsmith.explain` returns."""

from collections import Counter
from dataclasses import dataclass, field

from kernsmith.backend.roles import Fallback


@dataclass(frozen=True)
class Kernel:
    skeleton: str
    ops: list[str]
    config: str
    tuned: bool

    def __str__(self) -> str:
        origin = "tuned" if self.tuned else "default"
        return f"{self.skeleton}: {', '.join(self.ops)} [{origin}: {self.config}]"


@dataclass
class Explanation:
    """Both lists have an entry for each time that it runs in a call, in order."""

    kernels: list[Kernel] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)

    def __str__(self) -> str:
        sections = {
            "Generated kernels": [str(kernel) for kernel in self.kernels],
            "Handed to PyTorch": [f"{entry.op}: {entry.reason}" for entry in self.fallbacks],
        }
        lines = []
        for title, entries in sections.items():
            lines.append(f"{title}: {len(entries)}")
            lines += [f"  {count:3} x {text}" for text, count in Counter(entries).items()]
        return "\n".join(lines)
