"""usage: seeds.py COMMAND FOLDER TARGET...

Writes each target's first inputs to FOLDER/TARGET/seeds, and its words to FOLDER/TARGET/dictionary.
They come from the repository's examples, fixtures, manual and tests. COMMAND emits the PTX.
"""

import io
import json
import random
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DESCRIPTORS = ["examples/*.json", "bench/descriptors/*.json", "tests/descriptor/fixtures/*.json"]
# The bytes of each dtype, in the order of kDTypes.
WIDTHS = [1, 1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 2, 2, 4, 8, 1, 1]


def files(*patterns):
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def text_of(*patterns):
    return "\n".join(path.read_text(encoding="utf-8") for path in files(*patterns))


def literals(*patterns):
    """The short strings in some C++ files."""
    return re.findall(r'"([\w.%:]{1,24})"', text_of(*patterns))


INPUTS = [
    {"name": "x", "dtype": "float32", "shape": ["n", 4]},
    {"name": "h", "dtype": "half", "shape": [4, "2*m + 0", 4], "strides": [1, 16, 4]},
    {"name": "u", "dtype": "uint8x4", "shape": ["n"]},
    {"name": "i", "dtype": "int64", "shape": [4], "range": [0, 1]},
    {"name": "b", "dtype": "bool", "shape": [4]},
]
ARGUMENTS = {
    "index indices": ["i"],
    "mask condition": ["b"],
    "dtype": ["int16", "bfloat16", "float64"],
    "reduce": ["add", "amax", "mean"],
    "mode": ["reflect", "replicate", "circular"],
    "data": [[[1, 2], [3, 4.5]]],
    "shape size sizes": [["n", 4], [-1, 2], [2, 2], 2],
    "dims repeats stride": [[1, 0], [1, 2], 1],
    "pad padding split_sizes": [[1, 3], ["m", -1]],
    "normalized_shape": [[4]],
}


def call(signature, source, out, rng):
    """An op of the manual, with arguments that have a fair chance of being right."""
    name, operands, attributes = re.fullmatch(r"(\w+).*\(([^;]*);?(.*)\)", signature).groups()
    op = {"op": name, "out": out}
    for is_operand, group in ((True, operands), (False, attributes)):
        for key, default in re.findall(r"(\w+)(?:=([^,]+))?", group):
            if default and rng.random() < 0.5:
                continue
            choices = [source, source, "x", 2] if is_operand else [0, 1, 1, -1, 2]
            if is_operand and len(op) == 2:
                choices = [source]
            elif default in ("true", "false"):
                choices = [True]
            elif default.startswith('"'):
                choices = [json.loads(default)]
            op[key] = rng.choice(
                next((v for k, v in ARGUMENTS.items() if key in k.split()), choices)
            )
    if re.match(r"native_", name) or re.match(r"(aminmax|\w+_mean|cumm..|split|chunk)", name):
        op["out"] = [out, None, None] if name.startswith("native_") else [out, None]
    return op


def descriptor(command):
    seeds = [path.read_bytes() for path in files(*DESCRIPTORS)]
    seeds += [b"// A comment.\r\n" + seeds[0], seeds[0].decode().encode("utf-16")]
    blocks = re.findall(r"```ops\n(.*?)```", text_of("docs/descriptor.md"), re.S)
    families = [block.splitlines() for block in blocks]
    signatures = [signature for family in families for signature in family]
    rng = random.Random(0)
    chains = [[signature] for signature in signatures * 3]
    chains += [[rng.choice(rng.choice(families)) for _ in range(3)] for _ in range(1000)]
    for chain in chains:
        first = rng.choice("xxhu")
        names = [first, *"pq"[: len(chain) - 1], "y"]
        ops = [call(*step, rng) for step in zip(chain, names, names[1:], strict=False)]
        if rng.random() < 0.2:
            ops.append({"op": "neg_", "in": "y"})
        used = json.dumps(ops)
        document = {
            "version": 1,
            "dims": {"n": {"min": 0, "opt": 4, "max": 64}, "m": {"min": 1, "max": 2}},
            "inputs": [entry for entry in INPUTS if f'"{entry["name"]}"' in used],
            "ops": ops,
            "outputs": ["y"],
        }
        seeds.append(json.dumps(document, separators=(",", ":")).encode())
    words = literals("codegen/descriptor/*.cpp", "codegen/ir/dtype.h")
    return seeds, [*words, *re.findall(r"\w+", "".join(blocks)), "//n", "%n", "*n", "min(n,", "/*"]


def npy(command):
    codes = [
        "b1",
        "u1",
        "i1",
        "u2",
        "i2",
        "u4",
        "i4",
        "u8",
        "i8",
        "V1",
        "V1",
        "f2",
        "V2",
        "f4",
        "f8",
    ]
    seeds = []
    for dtype, code in [*enumerate(codes), (9, "f4"), (12, "f4")]:
        for version, order, fortran in ((1, "<", False), (2, ">", True)):
            header = f"{{'descr': '{order}{code}', 'fortran_order': {fortran}, 'shape': (2, 3), }}"
            length = len(header).to_bytes(2 * version, "little")
            start = bytes([dtype]) + b"\x93NUMPY" + bytes([version, 0]) + length
            seeds.append(start + header.encode() + bytes(range(6 * int(code[1]))))
    return seeds, [*codes, "True", "False", "(), ", "0, ", "1, ", "4294967296, ", "L"]


def safetensors(command):
    names = re.findall(r'\{"(\w+)", DType::', text_of("runtime/files/safetensors.cpp"))
    seeds = []
    for dtype, (name, width) in enumerate(zip(names, WIDTHS, strict=True)):
        tensors = {
            "__metadata__": {"format": "pt"},
            "v": {"dtype": "F4", "shape": [4], "data_offsets": [0, 2]},
            "w": {"dtype": name, "shape": [2, 1], "data_offsets": [2, 2 + 2 * width]},
        }
        header = json.dumps(tensors).encode()
        for length in (0, len(header)):
            data = bytes(range(2 + 2 * width))
            seeds.append(bytes([dtype]) + length.to_bytes(8, "little") + header + data)
    return seeds, names


def npz(command):
    seeds = []
    for number, seed in enumerate(npy(command)[0]):
        file = io.BytesIO()
        method = zipfile.ZIP_DEFLATED if number % 2 else zipfile.ZIP_STORED
        with zipfile.ZipFile(file, "w", method) as archive:
            archive.writestr("v.npy", b"")
            with archive.open("w.npy", "w", force_zip64=number % 3 == 0) as member:
                member.write(seed[1:])
        seeds.append(seed[:1] + file.getvalue())
    return seeds, ["w.npy", r"PK\x06\x06", r"PK\x06\x07"]


def gguf(command):
    def string(text):
        return struct.pack("<Q", len(text)) + text

    pairs = [
        string(b"general.alignment") + struct.pack("<II", 4, 8),
        string(b"name") + struct.pack("<I", 8) + string(b"text"),
        string(b"tokens") + struct.pack("<IIQ", 9, 8, 2) + string(b"a") + string(b"bc"),
        string(b"nested") + struct.pack("<IIQIQH", 9, 9, 1, 2, 1, 7),
    ]
    seeds = []
    # The wanted dtype, the type in the file, and a row's elements and bytes.
    for dtype, kind, length, size in (
        (13, 0, 2, 8),
        (11, 1, 3, 6),
        (1, 2, 64, 36),
        (1, 12, 256, 144),
    ):
        header = b"GGUF" + struct.pack("<IQQ", 3, 2, len(pairs)) + b"".join(pairs)
        header += string(b"v") + struct.pack("<IQIQ", 1, 8, 24, 0)
        header += string(b"w") + struct.pack("<IQQIQ", 2, length, 2, kind, 8)
        seeds.append(bytes([dtype]) + header + bytes(-len(header) % 8 + 8 + 2 * size))
    return seeds, ["GGUF", "general.alignment"]


def index(command):
    shards = {"v": "model-00001-of-00002.safetensors", "w": "parts/model.safetensors"}
    text = json.dumps({"metadata": {"total_size": 8}, "weight_map": shards})
    return [text.encode(), text.encode("utf-16")], ["weight_map", "..", "/", "../"]


def imports(command):
    seeds = [path.read_bytes() for path in files("tests/cli/fixtures/tuning-*.json")]
    seeds += [json.dumps(json.loads(seed), separators=(",", ":")).encode() for seed in seeds]
    return seeds, literals("runtime/store/exchange_reader.cpp", "runtime/store/rows.cpp")


def bundle(command):
    """Each fixture's start, and its body with the descriptor and the opaque code emptied."""
    seeds = []
    for path in files("tests/bundle/fixtures/*.ksb"):
        whole = path.read_bytes()
        body = whole[56:]
        while found := re.search(rb"(?!\0{3})...\0{5}(?=\x7fELF|//\n|\{\s)", body, re.S):
            end = found.end() + int.from_bytes(found[0], "little")
            body = body[: found.start()] + bytes(8) + body[end:]
        seeds += [whole[:200], body]
    return seeds, re.findall(r'"(\w+)"', text_of("codegen/ir/dtype.h"))


PTX_START = ".version 8.0\n.target sm_90\n.address_size 64\n"
PTX_REGISTERS = (
    ".reg .b16 h, %rs<9>; .reg .b32 r, t, u, %r<9>, %f<9>; .reg .b64 d, e, %rd<9>, %fd<9>;\n"
    ".reg .pred p, q, %p<9>; .shared .align 16 .b8 s[16];\n"
)
PTX_CALLS = """.global .u32 g[2] = {1, 2}; .extern .shared .align 16 .b8 dynamic[];
.extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);
.func (.param .b32 y) f(.param .b32 x) {
.reg .b32 r; ld.param.b32 r, [x]; st.param.b32 [y], r; ret; }
.entry k(.param .u64 out) .maxntid 64, 1, 1 { .reg .b32 r; .reg .pred p; mov.u32 r, dynamic;
A: { .param .b32 a; .param .b32 b; .param .b64 c; call (b), f, (a); call (b), vprintf, (c, c); }
T: .branchtargets A, B; @p brx.idx r, T; ld.global.u32 r, [g+4]; B: @!p bra A; }"""


def ptx(command):
    """Whole kernels, and a tiny one for each form of instruction."""
    kernels = []
    for path in files(*DESCRIPTORS[:2]):
        emit = [command, "emit", path, "--arch", "sm_90", "--format", "ptx", "--kernel", "0"]
        kernels.append(subprocess.run(emit, check=True, capture_output=True, text=True).stdout)
    lines = re.findall(r"^\s*([a-z][\w.:]* [^;\n]*);", "\n".join(kernels), re.M)
    forms = {line.split()[0]: re.sub(r"(%[a-z]+\d)\d+", r"\1", line) for line in lines}
    bodies = [*forms.values(), *re.findall(r'\{"([a-z@][^"]*)",', text_of("tests/sim/instr*.cpp"))]
    inline = re.findall(
        r'"([a-z][\w:]*\.[^"]*%0[^"]*)"', text_of("tests/sim/*.cpp", "templates/cuda/*/*")
    )
    bodies += [re.sub(r"%(\d)\d*", r"%rd\1", body) for body in inline]
    kernels += [f"{PTX_START}.entry k() {{\n{PTX_REGISTERS}{body};\n}}" for body in bodies]
    words = literals("sim/isa/*", "sim/ptx/*")
    seeds = [kernel.encode() for kernel in [*kernels, PTX_START + PTX_CALLS]]
    return seeds, [*words, *(f".{word}" for word in words)]


TARGETS = {
    "descriptor": descriptor,
    "npy": npy,
    "safetensors": safetensors,
    "npz": npz,
    "gguf": gguf,
    "index": index,
    "import": imports,
    "bundle": bundle,
    "ptx": ptx,
}


def main(command, folder, *targets):
    for target in targets:
        seeds, words = TARGETS[target](command)
        place = Path(folder, target)
        (place / "seeds").mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (place / "seeds" / str(number)).write_bytes(seed)
        (place / "dictionary").write_text("".join(f'"{word}"\n' for word in sorted(set(words))))


if __name__ == "__main__":
    main(*sys.argv[1:])
