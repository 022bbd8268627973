"""The commands' entry points. The programs lie in the package, beside the files that they need."""

import os
import signal
import sys
from typing import NoReturn

from kernsmith import _core


def _become(name: str) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec keeps that.
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(_core.__file__), name)
    os.execv(program, [program, *sys.argv[1:]])


def kernsmith() -> NoReturn:
    _become("kernsmith")


def kernsmithd() -> NoReturn:
    _become("kernsmithd")
