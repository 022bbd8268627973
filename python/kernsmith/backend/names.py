"""The names under which a model and its kernels are listed while they are tuned."""

import re

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch.fx import Node

_ROOT = re.compile(r"^[LG]\['\w+'\]")  # The variable through which Dynamo reached the model.
_INTERNAL = {"_modules", "_orig_mod", "__self__"}
_LONGEST_PATH = 64  # Every op repeats it, and a descriptor's size is limited.
_MODULE_IN_RESULT = re.compile(r'(?<=")[\w.]+:(?=t\d)')


def model_name() -> str:
    """The class of the module that Dynamo is compiling, or else the function's name."""
    try:
        frame = InstructionTranslator.current_tx()
        values = list(frame.f_locals.values())
    except AttributeError:  # A backward pass is compiled after Dynamo has left.
        return "torch.compile"
    modules = (type(x).__name__ for x in values if issubclass(type(x), torch.nn.Module))
    return next(modules, str(frame.f_code.co_name))


def result_prefix(node: Node) -> str:
    """`layers.0.mlp:t`: the runtime names a kernel after what precedes the colon in its results."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    path = next(reversed(stack.values()))[0] if stack else ""
    words = [word for word in re.findall(r"\w+", _ROOT.sub("", path)) if word not in _INTERNAL]
    return ".".join(words)[-_LONGEST_PATH:] + ":t" if words else "t"


def without_modules(descriptor: str) -> str:
    """The text that equal layers have in common."""
    return _MODULE_IN_RESULT.sub("", descriptor)
