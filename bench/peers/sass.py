"""Reads a cubin's main loop with NVIDIA's nvdisasm."""

import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import distribution
from math import prod

INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]+\*/\s+(?:@!?U?P\w+ )?([\w.]+)(.*);")
LABEL = re.compile(r"\.L_x_\d+")
# HMMA.16816 and IMMA.16832 are one warp's. Four warps share HGMMA.64x128x16.
WARP_MMA = re.compile(r"[HIQ]MMA\.(16)(8)(\d+)")
WARPGROUP_MMA = re.compile(r"[HIQ]GMMA\.(\d+)x(\d+)x(\d+)")
GLOBAL_LOADS = ("LDG", "LDGSTS")


@dataclass
class Loop:
    opcodes: list[str]
    registers: int  # of the whole kernel

    @property
    def products(self) -> int:
        """The multiplications that a warp's tensor cores make in one turn."""
        return sum(map(products_of, self.opcodes))

    @property
    def load_bytes(self) -> Counter[int]:
        """How many loads from global memory have each width."""
        loads = (opcode.split(".") for opcode in self.opcodes)
        return Counter(width_of(parts) for parts in loads if parts[0] in GLOBAL_LOADS)

    @property
    def spills(self) -> int:
        return sum(opcode.startswith(("LDL", "STL")) for opcode in self.opcodes)


def products_of(opcode: str) -> int:
    if shape := WARP_MMA.match(opcode):
        return prod(map(int, shape.groups()))
    if shape := WARPGROUP_MMA.match(opcode):
        return prod(map(int, shape.groups())) // 4
    return 0


def width_of(modifiers: list[str]) -> int:
    bits = (re.fullmatch(r"[US]?(8|16|64|128)", each) for each in modifiers)
    return next((int(found[1]) // 8 for found in bits if found), 4)


def disassemble(cubin: bytes) -> str:
    program = distribution("nvidia-cuda-nvdisasm").locate_file("nvidia/cu13/bin/nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [str(program), "--print-code", file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def main_loop(listing: str) -> Loop:
    """Of the innermost loops that multiply, the one that does so most densely."""
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops: dict[int, int] = {}  # The end of each, by its start.
    registers = 0
    for line in listing.splitlines():
        if label := LABEL.match(line):
            labels[label[0]] = len(opcodes)
        elif instruction := INSTRUCTION.match(line):
            opcode, operands = instruction.groups()
            opcodes.append(opcode)
            registers = max([registers, *(int(n) + 1 for n in re.findall(r"\bR(\d+)", operands))])
            target = LABEL.search(operands)
            if opcode.startswith("BRA") and target and target[0] in labels:
                loops.setdefault(labels[target[0]], len(opcodes))
    bodies = (Loop(opcodes[start:end], registers) for start, end in loops.items())
    return max(bodies, key=lambda loop: loop.products / len(loop.opcodes))
