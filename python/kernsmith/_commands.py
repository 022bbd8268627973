"""The commands' entry points. The programs lie in the package, beside the files that they need."""

import argparse
import os
import signal
import sys
from typing import NoReturn

from kernsmith import _core

_FOLDER = os.path.dirname(_core.__file__)


def _become(name: str) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec keeps that.
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(_FOLDER, name)
    os.execv(program, [program, *sys.argv[1:]])


def kernsmith() -> NoReturn:
    _become("kernsmith")


def kernsmithd() -> NoReturn:
    _become("kernsmithd")


def config() -> None:
    parser = argparse.ArgumentParser(
        prog="kernsmith-config", description="Prints where the C++ and C library is installed."
    )
    choice = parser.add_mutually_exclusive_group(required=True)
    for option, folder, meaning in (
        ("--prefix", _FOLDER, "the folder of the library, include/ and examples/"),
        ("--cmakedir", os.path.join(_FOLDER, "cmake"), "the folder for CMake's kernsmith_DIR"),
        ("--pkgconfigdir", os.path.join(_FOLDER, "pkgconfig"), "the folder for PKG_CONFIG_PATH"),
    ):
        choice.add_argument(option, dest="folder", action="store_const", const=folder, help=meaning)
    print(parser.parse_args().folder)
