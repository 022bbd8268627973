"""The examples in the README and the reference pages run as they are written."""

import json
import re
import shlex
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import safetensors.numpy

pytestmark = pytest.mark.slow

PLACEHOLDER = "gpu-host"  # A machine that the reader is to supply.

PYTHON_GIVEN = """
import kernsmith, numpy, torch
packed, scale = numpy.ones((8, 16, 4), "uint8"), numpy.ones((8, 1), "float16")
model = torch.nn.ReLU()
"""

CPP_FRAME = """
#include <kernsmith/kernsmith.h>
#include <array>
#include <cstdint>
const char* descriptor_json = R"({"version": 1, "outputs": ["y"],
  "inputs": [{"name": "x", "dtype": "uint8", "shape": [2, 64]}],
  "ops": [{"out": "y", "op": "add", "in": ["x", 1]}]})";
const std::int64_t rows = 2, sizes[] = {rows, 64};
std::uint8_t x[128], result[128];
const std::array inputs = {kernsmith::TensorView{x, kernsmith::DType::UInt8, sizes}};
const std::array outputs = {kernsmith::TensorView{result, kernsmith::DType::UInt8, sizes}};
int main() { BLOCKS }
"""


@pytest.fixture
def blocks(source_dir):
    """Those of one language, for each page that has any."""

    def of(language):
        pages = [source_dir / "README.md", *sorted(source_dir.glob("docs/*.md"))]
        fence = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
        return {page.name: found for page in pages if (found := fence.findall(page.read_text()))}

    return of


@pytest.fixture
def reader(fresh, source_dir, monkeypatch):
    """The command, in a folder with the files that the examples name."""
    monkeypatch.setenv("KERNSMITH_DB", str(fresh.db))
    monkeypatch.chdir(fresh.folder)
    (fresh.folder / "examples").symlink_to(source_dir / "examples")
    weights = {"layers.0.qweight": np.ones((8, 16, 4), np.uint8)}
    safetensors.numpy.save_file(weights, "model.safetensors")
    np.save("scale.npy", np.ones((8, 1), np.float16))
    return fresh


def test_commands(reader, blocks):
    text = "".join(block for page in blocks("sh").values() for block in page).replace("\\\n", "")
    commands = re.findall(r"^(?:build/bin/)?kernsmith (.*)", text, re.MULTILINE)
    assert len(commands) > 2
    for command in commands:
        if PLACEHOLDER not in command:
            words = shlex.split(command.replace("20s", "1s"), comments=True)
            is_long = words[0] == "tune" and "--budget" not in words
            reader(*words, *(["--budget=1s"] if is_long else []))


@pytest.mark.usefixtures("reader")
def test_python(blocks):
    program = PYTHON_GIVEN
    for block in (block for page in blocks("python").values() for block in page):
        if "aot_compile" in block:
            continue  # It needs a language model, which tests/backend/test_restarts.py gives it.
        if block.startswith(">>>"):
            block = textwrap.dedent(f"""
                import doctest
                example = doctest.DocTestParser().get_doctest({block!r}, globals(), "", "", 0)
                assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0
            """)
        program += block.replace("20s", "1s")
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.usefixtures("reader")
def test_cpp(blocks, source_dir, build_dir):
    body = "".join(f"{{\n{block}}}\n" for page in blocks("cpp").values() for block in page)
    source = CPP_FRAME.replace(
        "BLOCKS", body.replace("json)", 'json, {"cpu"})') + "return result[5] - 1;"
    )
    flags = [f"-I{source_dir}/api/include", f"-L{build_dir}/lib", f"-Wl,-rpath,{build_dir}/lib"]
    command = ["c++", "-std=c++20", "-x", "c++", "-", *flags, "-lkernsmith", "-o", "example"]
    subprocess.run(command, input=source, text=True, check=True)
    subprocess.run(["./example"], check=True)


def test_json(reader, blocks):
    pages = blocks("json")
    assert pages.keys() == {"descriptor.md", "store.md"}
    reader("run", reader.save(json.loads(pages["descriptor.md"][0])), "--check")
    assert reader.merge(json.loads(pages["store.md"][0]))["added"] == 1
