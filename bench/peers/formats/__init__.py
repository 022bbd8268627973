"""The formats that quantised checkpoints come in, decoded from their bytes as stored.

Each decoder is plain tensor code, and their styles differ on purpose: speed must not depend on one.
"""

from formats import floats, ggml, integers
from formats.format import Format

__all__ = ["FORMATS", "PLAIN", "Format"]

PLAIN = integers.PLAIN
FORMATS = {each.name: each for each in (*ggml.FORMATS, *integers.FORMATS, *floats.FORMATS)}
