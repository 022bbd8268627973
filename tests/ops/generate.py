"""Writes the cases of ops_test into a folder: FAMILY.json, and FAMILY.bin with its tensors."""

import importlib
import json
import sys
import warnings
from pathlib import Path

import torch
from cases.program import RECIPES, Program, dtype_name

FAMILIES = [
    "pointwise",
    "reductions",
    "views",
    "indexing",
    "mutation",
    "bit_fields",
    "products",
    "selection",
    "windows",
]
SMALL_CASE = 12


class Family:
    def __init__(self):
        self.data = bytearray()
        self.offsets = {}
        self.cases = {}
        self.sampled = {}

    def store(self, tensor):
        """Equal bytes are stored once: most inputs are also expected, unchanged, afterwards."""
        flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
        flat.view(tensor.shape).copy_(tensor)
        content = flat.view(torch.uint8).numpy().tobytes() if len(flat) else b""
        if content not in self.offsets:
            self.offsets[content] = len(self.data)
            self.data += content
        return {
            "dtype": dtype_name(tensor.dtype),
            "shape": tensor.shape,
            "at": self.offsets[content],
        }

    def add_run(self, name, descriptor, run, **keys):
        """Runs at different sizes share a case, and a compile, if their descriptors are equal."""
        case = {"name": name, "descriptor": descriptor, "runs": []} | keys
        self.cases.setdefault((name, descriptor), case)["runs"].append(run)

    def sample(self, results):
        """All of a small case. Of a larger one, each op's first float and first other result."""
        if len(results) <= SMALL_CASE:
            return results
        return [
            result
            for result in results
            if self.sampled.setdefault((result.op, result.value.is_floating_point()), result)
            is result
        ]

    def add(self, recipe, dims):
        program = Program(recipe.name, dims)
        recipe.build(program, **recipe.arguments)
        inputs = [self.store(before) for _, before, _ in program.inputs]
        run = {"dims": list(dims.values()), "inputs": inputs}
        afterwards = [after for _, _, after in program.inputs]

        def add_results(results, quick):
            expected = [
                self.store(tensor.value) | {"label": tensor.label, "match": tensor.match}
                for tensor in results + afterwards
            ]
            descriptor = program.descriptor([result.name for result in results])
            self.add_run(recipe.name, descriptor, run | {"expected": expected}, quick=quick)

        quick = recipe.quick and dims == recipe.dims[0]
        sample = self.sample(program.results) if quick else None
        if quick:
            add_results(sample, quick=True)
        if sample != program.results:
            add_results(program.results, quick=False)
        for descriptor, op, error in program.refusals:
            name = f"{recipe.name} {json.dumps(op)}"
            self.add_run(name, descriptor, run, refusal=str(error).splitlines()[0][:200])


def main(folder):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    for name in FAMILIES:
        RECIPES.clear()
        importlib.import_module(f"cases.{name}")
        family = Family()
        for recipe in RECIPES:
            for dims in recipe.dims:
                family.add(recipe, dims)
        (folder / f"{name}.json").write_text(json.dumps(list(family.cases.values())))
        (folder / f"{name}.bin").write_bytes(family.data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
