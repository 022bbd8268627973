"""From transformers' code for a model, and a checkpoint's dequantisers, to one descriptor."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from transformers import PreTrainedModel

from kernsmith.models.checkpoints.weight import Weight
from kernsmith.models.empty_model import build_empty_model, usual_defaults
from kernsmith.models.trace import Recipe, Trace, Variant, cache_names, unsupported
from kernsmith.models.tracing.attention import IMPLEMENTATION, TracedCache
from kernsmith.models.tracing.layers import repeat_like_layers
from kernsmith.models.tracing.recorder import Recorder
from kernsmith.models.tracing.rope import make_rope_stateless
from kernsmith.models.tracing.weights import StoredWeights

_MOST_SEQUENCES = 4096
_TYPICAL_PAST = 255


@usual_defaults()
def trace(recipe: Recipe, weights: Mapping[str, Weight], variant: Variant) -> Trace:
    model = build_empty_model(recipe.config, recipe.dtype)
    # Attention of a model's own would add our mask of bools to its scores.
    if not model._can_set_attn_implementation():
        kind = type(model).__name__
        raise unsupported(f"{kind} does not use transformers' attention interface")
    model.config._attn_implementation = IMPLEMENTATION
    # It indexes a stack of experts and multiplies, which becomes one kernel.
    model.config._experts_implementation = "batched_mm"
    model.config.output_router_logits = False
    _make_buffers(model, model)
    can_split = not make_rope_stateless(model)
    recorder = Recorder()
    stored = StoredWeights(recorder, model, weights, recipe.activations)
    repeat_like_layers(model, recorder, stored)

    try:
        with recorder.recording(), stored:
            outputs = _call(model, recorder, recipe, variant)
    except GuardOnDataDependentSymNode as error:
        reason = f"{type(model).__name__}'s code branches on a size or on data"
        raise unsupported(reason) from error

    descriptor = recorder.descriptor(model.config.model_type, outputs)
    cached = _put_inputs_in_order(descriptor["inputs"])
    constants = [each["name"] for each in descriptor["inputs"] if "constant" in each]
    return Trace(json.dumps(descriptor, separators=(",", ":")), constants, cached, can_split)


def _make_buffers(module: torch.nn.Module, owner: PreTrainedModel) -> None:
    """Those that no checkpoint holds, as transformers does when it loads one."""
    for child in module.children():
        _make_buffers(child, child if isinstance(child, PreTrainedModel) else owner)
    for name in module._non_persistent_buffers_set:
        module._buffers[name] = torch.empty_like(module.get_buffer(name), device="cpu")
    if module._non_persistent_buffers_set:
        with torch.no_grad():
            owner._init_weights(module)


def _call(
    model: PreTrainedModel, recorder: Recorder, recipe: Recipe, variant: Variant
) -> dict[str, Tensor]:
    context = recipe.context
    batch = recorder.dim("batch", 1, 1, _MOST_SEQUENCES)
    new = recorder.dim("new", 1, 1, context)
    if variant.uncached_inputs:
        given = {x: recorder.input(x, dtype, (batch, new)) for x, dtype in variant.uncached_inputs}
        mask = given.pop("attention_mask", torch.ones(batch, new)).bool()
        result = model(**given, attention_mask=mask, use_cache=False, return_dict=True)
        return {"logits": result.logits}

    embed = model.get_input_embeddings()
    if variant.takes_embeddings:
        name, dtype, shape = "inputs_embeds", recipe.dtype, [batch, new, embed.weight.shape[1]]
    else:
        name, dtype, shape = "input_ids", torch.int64, [batch, new]
    tokens = recorder.input(name, dtype, shape)
    if variant.only_embeds:
        return {"embeddings": embed(tokens)}

    typical = min(_TYPICAL_PAST, context - 1)
    past = recorder.dim("past", 0, typical, context - 1)
    capacity = recorder.dim("capacity", 1, typical + 1, context)
    kept = recorder.dim("kept", 1, 1, context)
    head = model.get_output_embeddings()
    head.register_forward_pre_hook(lambda _, args: args[0].narrow(1, new - kept, kept))
    positions = recorder.input("position_ids", torch.int64, (batch, new))
    result = model(
        **{name: tokens},
        position_ids=positions if variant.reads_positions else None,
        attention_mask=recorder.input("attention_mask", torch.bool, (batch, past + new)),
        cache=TracedCache(recorder, recipe.cache_dtype, past, capacity),
        use_cache=True,
        output_hidden_states=variant.gives_hidden_states,
        return_dict=True,
    )
    states = {f"hidden_states.{i}": x for i, x in enumerate(result.hidden_states or ())}
    return {"logits": result.logits, **states}


def _put_inputs_in_order(inputs: list[dict[str, Any]]) -> list[tuple[int, int]]:
    """The cache comes last, layer by layer. Gives the heads and the features of its tensors."""
    shapes = {each["name"]: each["shape"] for each in inputs if "capacity" in each["shape"]}
    names = [name for layer in range(len(shapes) // 2) for name in cache_names(layer)]
    if set(names) != set(shapes):
        raise unsupported("some of its layers put no keys and values in the cache")
    places = {name: place for place, name in enumerate(names)}
    inputs.sort(key=lambda each: places.get(each["name"], -1))
    return [(shapes[name][1], shapes[name][3]) for name in names]
