"""Small programs for the tests of the Python package."""

SIZE = {"min": 0, "opt": 64, "max": 1 << 20}


def tensor(name, shape=("m", "n"), dtype="float32", **more):
    return {"name": name, "dtype": dtype, "shape": list(shape), **more}


def op(name, out, *operands, **attributes):
    return {"op": name, "out": out, "in": list(operands), **attributes}


def descriptor(inputs, ops, outputs, dims=("m", "n")):
    sizes = dict.fromkeys(dims, SIZE)
    return {"version": 1, "dims": sizes, "inputs": inputs, "ops": ops, "outputs": outputs}


def subtract(a="a", b="b"):
    return descriptor([tensor(a), tensor(b)], [op("sub", "y", a, b)], ["y"])


def copy(dtype, rank=1, input_layout=(), output_layout=(), dims=()):
    shape = ("m", "n", "k")[:rank]
    return descriptor(
        [tensor("x", shape, dtype, **dict(input_layout))],
        [op("clone", "y", "x")],
        [{"name": "y", **dict(output_layout)}],
        (*shape, *dims),
    )


ACCUMULATE = descriptor(
    [tensor("total"), tensor("step")], [{"op": "add_", "in": ["total", "step"]}], []
)
SUM_AND_DIFFERENCE = descriptor(
    [tensor("a"), tensor("b")],
    [op("add", "sum", "a", "b"), op("sub", "difference", "a", "b")],
    ["sum", "difference"],
)
LOOK_UP = descriptor(
    [tensor("table", ["m"]), tensor("index", ["n"], "int64")],
    [op("index_select", "y", "table", "index", dim=0)],
    ["y"],
)
CORNER = descriptor(
    [tensor("x", [6, 7]), tensor("size", [2], "int32", values=["m", "n"])],
    [
        op("slice", "rows", "x", dim=0, end="m"),
        op("slice", "y", "rows", dim=1, end="n"),
    ],
    ["y"],
)
