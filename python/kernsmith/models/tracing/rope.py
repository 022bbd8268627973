"""RoPE whose frequencies depend on the length, as tensor code.

transformers keeps them in a buffer, which Python changes between calls. Here each call works out
from its own positions what a model that had just been loaded would.
"""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

Frequencies = Callable[[Tensor], Tensor]  # From the length.


def make_rope_stateless(model: torch.nn.Module) -> bool:
    """Whether some token's result depends on the last position in its call."""
    depends = False
    for module in model.modules():
        kinds: Any = getattr(module, "rope_type", "")
        if not re.search("dynamic|longrope", str(kinds)):
            continue
        kinds = kinds if isinstance(kinds, dict) else {None: kinds}
        rules = {layers: _rule(module.config, kind, layers) for layers, kind in kinds.items()}
        depends |= any(rules.values())
        plain = functools.partial(inspect.unwrap(type(module).forward), module)
        module.forward = functools.partial(_turn, module, plain, rules)
    return depends


def _rule(config: Any, kind: str, layer_type: str | None) -> Frequencies | None:
    def at(length: Any) -> Tensor:
        frequencies: Tensor = ROPE_INIT_FUNCTIONS[kind](
            config, seq_len=length, layer_type=layer_type
        )[0]
        return frequencies

    if "dynamic" in kind:
        return at
    if kind != "longrope":
        return None
    parameters = config.rope_parameters[layer_type] if layer_type else config.rope_parameters
    original = parameters["original_max_position_embeddings"]
    short, long = at(original), at(original + 1)
    return None if short.equal(long) else lambda length: torch.where(length > original, long, short)


def _turn(
    module: torch.nn.Module,
    plain: Any,
    rules: dict[str | None, Frequencies | None],
    x: Tensor,
    position_ids: Tensor,
    layer_type: str | None = None,
) -> Any:
    if rule := rules[layer_type]:
        name = f"{layer_type}_inv_freq" if layer_type else "inv_freq"
        setattr(module, name, rule(position_ids.max() + 1))
    return plain(x, position_ids, layer_type) if layer_type else plain(x, position_ids)
