"""The backend's options."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from kernsmith._options import store_path, to_seconds

_TUNE = ("background", "now", "frozen")
_MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "reduce-overhead": {"reduce_overhead": True},
    "max-autotune": {"tune": "now"},
    "max-autotune-no-cudagraphs": {"tune": "now"},
}


@dataclass(frozen=True)
class Options:
    tune: str = "background"
    fallback: bool = True
    simulate: bool = False
    budget: float = 20.0  # Seconds for each graph.
    db: str = ""
    reduce_overhead: bool = False


def read_options(mode: str | None, given: Mapping[str, Any] | None) -> Options:
    """Checks what was given to `torch.compile`."""
    if mode is not None and mode not in _MODES:
        raise ValueError(f"unknown mode {mode!r}; the modes are {', '.join(_MODES)}")
    values: dict[str, Any] = {"tune": Options.tune, **_MODES[mode or "default"], **(given or {})}

    names = [field.name for field in fields(Options)]
    for name in values:
        if name not in names:
            raise ValueError(f"unknown option {name!r}; the options are {', '.join(names)}")
    if values["tune"] not in _TUNE:
        raise ValueError(f"option 'tune' is {values['tune']!r}, not one of {', '.join(_TUNE)}")
    for name in ("fallback", "simulate", "reduce_overhead"):
        if not isinstance(values.get(name, False), bool):
            raise ValueError(f"option {name!r} is {values[name]!r}, not True or False")
    if "budget" in values:
        values["budget"] = to_seconds(values["budget"])
    if not isinstance(values.get("db") or "", str | os.PathLike):
        raise ValueError(f"option 'db' is {values['db']!r}, not a path")
    values["db"] = store_path(values.get("db") or None)
    return Options(**values)
