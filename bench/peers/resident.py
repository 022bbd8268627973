"""This process's resident memory, which counts the pages of mapped files too."""

import re
from pathlib import Path


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10


def reset_peak() -> int:
    """Gives the bytes that are resident now."""
    Path("/proc/self/clear_refs").write_text("5")
    return _status_bytes("VmRSS")


def peak() -> int:
    return _status_bytes("VmHWM")
