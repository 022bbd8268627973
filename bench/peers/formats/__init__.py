"""The formats that quantised checkpoints come in, dequantised from their bytes as stored.

Each dequantiser is plain tensor code. Their styles differ on purpose: speed must not depend on one.
"""

from formats import floats, ggml, integers
from formats.format import Format

__all__ = ["FORMATS", "PLAIN", "Format"]

PLAIN = integers.PLAIN
FORMATS = {each.name: each for each in (*ggml.FORMATS, *integers.FORMATS, *floats.FORMATS)}
