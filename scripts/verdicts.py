"""Remembers which commands passed, by the contents of all that they read.

A pass is a file that lists what the command read, and is named by a digest of those files. Paths
are written without the checkout's or the build's folder, so that clones share their passes.
"""

import hashlib
import os
import re
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

KEPT_FOR_EACH_COMMAND = 8


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def contents(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def configs_above(folder: Path) -> tuple[Path, ...]:
    own = (folder / ".clang-tidy",) if (folder / ".clang-tidy").exists() else ()
    return own if folder == folder.parent else own + configs_above(folder.parent)


@cache
def with_configs(path: Path) -> frozenset[Path]:
    """A header's own configuration counts too, and the build reaches headers through links."""
    return frozenset([path, *configs_above(path.parent), *configs_above(path.resolve().parent)])


class Verdicts:
    def __init__(self, folder: Path, build: str) -> None:
        self._started = time.time_ns()
        self._folder = folder
        self._places = {"<build>": os.path.abspath(build), "<checkout>": os.getcwd()}
        self._namesakes = defaultdict(list)
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for file in sorted(subprocess.check_output(listing, text=True).split("\0")):
            if os.path.exists(file):
                self._namesakes[os.path.basename(file)].append(file)

    def has_passed(self, command: str) -> bool:
        for record in self._records_of(command).glob("*"):
            with suppress(OSError):  # A file that it lists is gone, or the record itself is.
                if self._state(self._local(record.read_text()).splitlines()) == record.name:
                    record.touch()
                    return True
        return False

    def record_pass(self, command: str, read: list[str]) -> None:
        with suppress(OSError):  # It is only checked again.
            record = self._records_of(command) / self._state(read)
            # The command may have seen other contents than those in the digest.
            if any(path.stat().st_ctime_ns >= self._started for path in self._inputs(read)):
                return
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(self._portable("\n".join(read)))
            by_use = sorted(record.parent.iterdir(), key=os.path.getmtime)
            for stale in by_use[:-KEPT_FOR_EACH_COMMAND]:
                stale.unlink()

    def _records_of(self, command: str) -> Path:
        return self._folder / digest(self._portable(command))

    def _inputs(self, read: list[str]) -> set[Path]:
        return {path for file in read for path in with_configs(Path(file))}

    def _state(self, read: list[str]) -> str:
        files = sorted((self._portable(str(path)), contents(path)) for path in self._inputs(read))
        # A new file can hide a header of the same name that comes later on the search path.
        return digest(files, [self._namesakes.get(os.path.basename(file)) for file in read])

    def _portable(self, text: str) -> str:
        for name, place in self._places.items():
            text = re.sub(re.escape(place) + r"(?![\w.-])", name, text)
        return text

    def _local(self, text: str) -> str:
        for name, place in self._places.items():
            text = text.replace(name, place)
        return text
