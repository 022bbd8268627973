"""Makes a transformers model's forward one call of a program."""

import functools
from typing import Any, NoReturn

import torch
from torch import Tensor
from transformers import Cache, DynamicCache, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.modeling_utils import slice_logits_to_keep

from kernsmith.models.runner import Runner
from kernsmith.models.trace import Variant

_OF_THE_LOSS = {"num_items_in_batch", "shift_labels", "ignore_index"}
_OF_GENERATE = {"tokenizer"}  # It is for `stop_strings`, and reaches `forward` too.
_OF_A_PART = ("forward", "register_forward_hook", "register_forward_pre_hook")


def attach(model: PreTrainedModel, runner: Runner) -> None:
    refusals = dict.fromkeys(_OF_A_PART, _refuse_part)
    for part in model.modules():
        if part is not model:
            vars(part).update(refusals)
    model.get_input_embeddings().forward = lambda ids: runner.embed(_indices(runner, "ids", ids))
    model.kernsmith = runner
    kind: type = type(model)
    model.__class__ = _compiled(kind)


@functools.cache
def _compiled(kind: type) -> type:
    # transformers reads a class's name and module to tell what it is.
    return type(kind.__name__, (_Compiled, kind), {"__module__": kind.__module__})


def _refuse_part(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        "from_pretrained compiles the model into one program, so its submodules cannot be called "
        "or hooked: call the whole model, with output_hidden_states=True for each layer's result"
    )


class _Compiled:
    """Its parameters stay on the meta device."""

    kernsmith: Runner
    config: Any
    loss_function: Any

    @property
    def device(self) -> torch.device:
        return self.kernsmith.device

    @property
    def dtype(self) -> torch.dtype:
        return self.kernsmith.dtype

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        *,
        past_key_values: Cache | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        runner, config = self.kernsmith, self.config
        for name, value in kwargs.items():
            is_off = value is None or (value is False and name.startswith("output_"))
            if not is_off and name not in _OF_THE_LOSS | _OF_GENERATE:
                raise NotImplementedError(
                    f"a model from kernsmith.from_pretrained does not support {name}: leave it out"
                )
        tokens = _tokens(runner, input_ids, inputs_embeds)
        new = tokens.shape[1]
        if position_ids is not None:
            position_ids = _indices(runner, "position_ids", position_ids)
        if attention_mask is not None:
            attention_mask = _placed(runner, "attention_mask", attention_mask).bool()

        cache = past_key_values if cache is None else cache
        keeps_cache = cache is not None or (config.use_cache if use_cache is None else use_cache)
        if not keeps_cache and attention_mask is None and _are_packed(position_ids):
            raise NotImplementedError("packed sequences are not supported: pad them instead")
        cache = DynamicCache() if cache is None else cache

        if output_hidden_states is None:
            output_hidden_states = config.output_hidden_states
        variant = Variant(input_ids is None, bool(output_hidden_states))
        is_count = isinstance(logits_to_keep, int) and logits_to_keep >= 0
        kept = min(int(logits_to_keep), new) if is_count and logits_to_keep else new
        try:
            logits, *states = runner.run(variant, tokens, position_ids, attention_mask, cache, kept)
        except ValueError:
            self._check_vocabulary(input_ids)  # A kernel finds such an id, but cannot name it.
            raise
        if not is_count:
            logits = slice_logits_to_keep(logits, logits_to_keep)

        result = CausalLMOutputWithPast(
            loss=None if labels is None else self._loss(logits, labels, kwargs),
            logits=logits,
            cache=cache if keeps_cache else None,
            hidden_states=tuple(states) or None,
        )
        is_dict = config.return_dict if return_dict is None else return_dict
        return result if is_dict else result.to_tuple()

    def _check_vocabulary(self, ids: Tensor | None) -> None:
        size = self.config.vocab_size
        if ids is not None and (outside := ids[(ids < 0) | (ids >= size)]).numel():
            raise ValueError(
                f"input_ids holds {outside[0]}, which is out of range for the model's vocabulary "
                f"of {size} tokens: use the model's own tokenizer"
            ) from None

    def _loss(self, logits: Tensor, labels: Tensor, settings: dict[str, Any]) -> Any:
        return self.loss_function(logits, labels, self.config.vocab_size, **settings)

    def _apply(self, function: Any, recurse: bool = True) -> Any:
        """What `to`, `cuda`, `half` and their like come to."""
        moved = function(torch.empty(0, dtype=self.dtype, device=self.device))
        if (moved.dtype, moved.device) != (self.dtype, self.device):
            raise NotImplementedError(
                f"the model is compiled for {self.dtype} on {self.device}: "
                "give from_pretrained another dtype or device"
            )
        return self

    def _refuse_weights(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "the model's weights stay in its checkpoint, and cannot be saved or changed: "
            "load it with transformers for that"
        )

    save_pretrained = load_state_dict = resize_token_embeddings = _refuse_weights
    set_input_embeddings = set_output_embeddings = _refuse_weights


def _placed(runner: Runner, name: str, tensor: Any) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.device != runner.device:
        raise ValueError(f"{name} is on {tensor.device}, but the model is on {runner.device}")
    return tensor


def _indices(runner: Runner, name: str, tensor: Any) -> Tensor:
    if _placed(runner, name, tensor).dtype not in (torch.int64, torch.int32):
        raise ValueError(f"{name} is {tensor.dtype}, but must be int64 or int32")
    indices: Tensor = tensor.long()
    return indices


def _tokens(runner: Runner, ids: Tensor | None, embeddings: Tensor | None) -> Tensor:
    if (ids is None) == (embeddings is None):
        raise ValueError("give either input_ids or inputs_embeds")
    if ids is not None:
        name, tokens, axes = "input_ids", _indices(runner, "input_ids", ids), 2
    else:
        name, tokens, axes = "inputs_embeds", _placed(runner, "inputs_embeds", embeddings), 3
    if tokens.dim() != axes or not tokens.numel():
        shape = tuple(tokens.shape)
        raise ValueError(f"{name} has shape {shape}, but must have {axes} axes that are not empty")
    return tokens


def _are_packed(positions: Tensor | None) -> bool:
    """With no mask and no cache, transformers takes a jump in them for a new sequence."""
    return positions is not None and bool((positions.diff() != 1).any())
