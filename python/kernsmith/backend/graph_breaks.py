"""Finds the work that Dynamo leaves out of its graphs, and which so runs eagerly."""

import itertools
import traceback
from collections.abc import Iterable
from typing import Any

import torch
from torch._dynamo.utils import graph_break_reasons
from torch._ops import OpOverload
from torch.fx import GraphModule
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_any_only

from kernsmith.backend.roles import Fallback


def breaks_beside(module: GraphModule) -> list[str]:
    """The break that ends the graph, or those that the running call has come through."""
    reason: Any = getattr(module, "compile_subgraph_reason", None)
    if reason is not None and reason.graph_break:
        return _described([reason])
    frames = (frame for frame, _ in traceback.walk_stack(None))
    inner = itertools.takewhile(lambda frame: frame.f_code.co_name != "compile_wrapper", frames)
    running = {(frame.f_code.co_filename, frame.f_lineno) for frame in inner}
    return _described(
        reason
        for reason in graph_break_reasons
        if any((place.filename, place.lineno) in running for place in reason.user_stack[:1])
    )


def _described(reasons: Iterable[Any]) -> list[str]:
    def describe(reason: Any) -> str:
        places = (f"{place.filename}:{place.lineno}: " for place in reason.user_stack[-1:])
        return "".join(places) + str(reason.reason).strip().partition("\n")[0]

    return list(dict.fromkeys(map(describe, reasons)))


class EagerWork(TorchDispatchMode):
    """Notes the breaks that Dynamo makes, and the ops that run, while it is entered."""

    supports_higher_order_operators = True

    def __init__(self, fallbacks: list[Fallback]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._fallbacks = fallbacks
        self._earlier_breaks = len(graph_break_reasons)

    def breaks(self) -> list[str]:
        return _described(graph_break_reasons[self._earlier_breaks :])

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Or Dynamo would compile nothing.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = op(*args, **(kwargs or {}))
        is_view = isinstance(op, OpOverload) and op.is_view
        computes = not is_view and tree_any_only(torch.Tensor, lambda _: True, results)
        if computes and not _is_in_compiled_backward():
            self._fallbacks.append(Fallback(str(op), "it runs eagerly, outside Dynamo's graphs"))
        return results


def _is_in_compiled_backward() -> bool:
    node = torch._C._current_autograd_node()
    return node is not None and node.name() == "CompiledFunctionBackward"
