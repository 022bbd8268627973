"""The `torch.compile` backend. docs/pytorch.md describes it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.utils import flatten_graph_inputs
from torch._functorch.aot_autograd import aot_module_simplified
from torch._guards import TracingContext
from torch.fx import GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from kernsmith.backend import saved
from kernsmith.backend.aliases import return_views_of_inputs
from kernsmith.backend.decompositions import decompositions
from kernsmith.backend.explanation import Explanation, refusal
from kernsmith.backend.graph import compile_aten_graph
from kernsmith.backend.graph_breaks import EagerWork, breaks_beside
from kernsmith.backend.older_pytorch import allowing_subclasses, compiled_apart, corrections
from kernsmith.backend.options import Options, read_options
from kernsmith.backend.overlap import Function, Updates
from kernsmith.backend.shortcut import direct_call
from kernsmith.backend.streams import compile_in_pieces, uses_streams
from kernsmith.backend.strides import with_eager_strides
from kernsmith.backend.training import split_passes, with_plain_gradients
from kernsmith.backend.weight_sizes import fix_sizes_of_weights

__all__ = ["compile_graph", "explain"]

# Dynamo runs a function eagerly after 8 kinds of call. One model's `generate` has more: one token
# or several, one sequence or several, with a cache or none, with padding or none.
_KINDS_OF_CALL = 64

# Dynamo may be watching when a backward pass is compiled or run.
_untraced: Callable[[Function], Function] = torch.compiler.disable


def compile_graph(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Function:
    """What Dynamo calls for `backend="kernsmith"`."""
    chosen = read_options(mode, options)
    if not chosen.fallback and (breaks := breaks_beside(module)):
        raise refusal([], breaks)
    # As the default, it gives way to any limit that the program sets, and holds on all threads.
    limit = torch._dynamo.config._config["recompile_limit"]  # type: ignore[attr-defined]
    limit.default = max(limit.default, _KINDS_OF_CALL)
    if not saved.is_to_be_saved():
        return compile_with(module, inputs, options=chosen)
    with saved.without_autograd_cache():
        return compile_with(module, inputs, options=chosen, is_saved=True)


def explain(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Explanation:
    """Compiles and calls `function`, and lists its kernels and what it hands to PyTorch."""
    explanation, chosen = Explanation(), read_options(None, options)

    def backend(module: GraphModule, inputs: Sequence[Any]) -> Function:
        compiled = compile_with(module, inputs, options=chosen, explanation=explanation)
        unwatched: Function = _disable_current_modes()(compiled)
        return unwatched

    with EagerWork(explanation.fallbacks) as eager:
        compiled_apart(function, backend)(*arguments, **keywords)
    explanation.graph_breaks = eager.breaks()
    if not chosen.fallback and (explanation.fallbacks or explanation.graph_breaks):
        raise refusal(explanation.fallbacks, explanation.graph_breaks)
    return explanation


def compile_with(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: Options,
    explanation: Explanation | None = None,
    is_saved: bool = False,
) -> Function:
    if uses_streams(module.graph):
        compile_piece = functools.partial(compile_with, options=options, explanation=explanation)
        return compile_in_pieces(module, inputs, compile_piece)
    updates = Updates(inputs, [])
    direct: Function | None = None

    def compile_forward(
        gm: GraphModule, example_inputs: Sequence[Any], *, is_inference: bool = False
    ) -> Any:
        nonlocal updates, direct
        traced: Any = TracingContext.get().fw_metadata
        # We overwrite no saved tensor, so a later call may ask for `retain_graph`.
        traced.bw_donated_idxs = []
        updates = Updates(inputs, [entry.mutates_data for entry in traced.input_info])
        if is_saved:
            saved.refuse_unless_saveable(gm.graph, traced, inputs, is_inference=is_inference)
        if updates.has_fixed_offsets:
            return _boxed(gm.forward)  # It will never run.
        fix_sizes_of_weights(gm.graph)
        return_views_of_inputs(gm.graph, traced)
        graph = compile_aten_graph(gm, options, explanation)
        if is_saved:
            direct = saved.SavedGraph(graph, options, updates.written)
        elif is_inference:
            direct = direct_call(graph.host, traced, inputs)
        return _boxed(graph.host.forward)

    def compile_backward(gm: GraphModule, example_inputs: Sequence[Any]) -> Any:
        backward = compile_aten_graph(gm, options, explanation).host.forward
        return _boxed(_untraced(with_plain_gradients(gm.graph, backward)))

    # Dynamo's own `aot_autograd` does the same, but imports most of Inductor.
    def trace(flat_module: Any, flat_inputs: Sequence[Any]) -> Function:
        return aot_module_simplified(
            flat_module,
            flat_inputs,
            fw_compiler=compile_forward,
            bw_compiler=_untraced(compile_backward),
            inference_compiler=functools.partial(compile_forward, is_inference=True),
            partition_fn=split_passes,
            decompositions=_decompositions(options.fallback),
            keep_inference_input_mutations=True,
        )

    if any(isinstance(x, list | tuple | dict) for x in inputs):  # From compiled autograd.
        return flatten_graph_inputs(module, inputs, trace)
    compiled = allowing_subclasses(trace(module, inputs), inputs)
    return direct or updates.guard(compiled, module.forward)


def _decompositions(fallback: bool) -> dict[Any, Function]:
    return with_eager_strides(decompositions(fallback=fallback)) | corrections()


def _boxed(function: Callable[[list[Any]], Any]) -> Any:
    """Tells AOTAutograd to pass one list, so that inputs can be freed as soon as they are dead."""
    boxed: Any = functools.partial(function)
    boxed._boxed_call = True
    return boxed
