"""A model's programs, and their calls."""

import threading
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

import kernsmith
from kernsmith.backend.options import Options
from kernsmith.models.cache import CacheLayout
from kernsmith.models.checkpoints.mapping import MappedFiles
from kernsmith.models.checkpoints.weight import Weight
from kernsmith.models.trace import Recipe, Trace, Variant
from kernsmith.models.trace_store import find_trace

# A longer prompt takes several calls, so that the memory between kernels stays small.
_MOST_TOKENS = {"cpu": 512, "cuda": 4096}


class Runner:
    """What `model.kernsmith` is. Any number of threads may use it, each with its own cache."""

    def __init__(
        self,
        recipe: Recipe,
        weights: Mapping[str, Weight],
        files: MappedFiles,
        target: str,
        options: Options,
    ) -> None:
        self.dtype = recipe.dtype
        self.device = torch.device(target if target.startswith("cuda") else "cpu")
        self._recipe, self._weights, self._files = recipe, weights, files
        self._target, self._options = target, options
        self._programs: dict[Variant, kernsmith.Program] = {}
        self._lock = threading.Lock()

        self._trace = find_trace(recipe, weights, Variant(), options.db)
        context = recipe.context
        self._caches = CacheLayout(self._trace.cached, recipe.cache_dtype, self.device, context)
        self._most_tokens = _MOST_TOKENS[self.device.type] if self._trace.can_split else context

    def __deepcopy__(self, memo: object) -> "Runner":
        return self

    @property
    def program(self) -> kernsmith.Program:
        """From tokens to logits."""
        return self.compiled(Variant())

    def describe(self, uncached_inputs: Mapping[str, torch.dtype]) -> tuple[str, dict[str, Any]]:
        """A descriptor and its constants: the program's, or with inputs those of a plain call."""
        trace = self._trace_of(Variant(uncached_inputs=tuple(uncached_inputs.items())))
        return trace.descriptor, self._constants(trace)

    def embed(self, ids: Tensor) -> Tensor:
        row = ids.reshape(1, -1)
        program = self.compiled(Variant(only_embeds=True))
        parts = [program(part) for part in torch.split(row, self._recipe.context, 1)]
        return torch.cat(parts, 1).view(*ids.shape, -1)

    def run(
        self,
        variant: Variant,
        tokens: Tensor,
        positions: Tensor | None,
        mask: Tensor | None,
        cache: Cache,
        kept: int,
    ) -> list[Tensor]:
        """Gives the logits of the last `kept` tokens, and then any hidden states."""
        batch, new = tokens.shape[:2]
        layers = self._caches.prepare(cache, batch, new)
        past = layers[0].length
        if positions is None:
            # Learned positions may skip padding, as OPT's do, or start above 0, as RoBERTa's do.
            if not self._recipe.rope:
                variant = variant._replace(reads_positions=False)
            positions = torch.arange(past, past + new, device=self.device)
        if positions.shape != (batch, new):
            positions = _expanded(positions, (batch, new))
        if mask is None:
            mask = torch.ones(batch, past + new, dtype=torch.bool, device=self.device)
        elif mask.shape != (batch, past + new):
            raise ValueError(
                f"attention_mask has shape {tuple(mask.shape)}, but must have {(batch, past + new)}"
                f" for {past} past and {new} new tokens"
            )

        program = self.compiled(variant)
        tensors = [tensor for layer in layers for tensor in layer.tensors]
        if new <= self._most_tokens:
            results = _as_list(program(tokens, positions, mask, *tensors, dims={"kept": kept}))
        else:
            parts = []
            for start in range(0, new, self._most_tokens):
                end = min(start + self._most_tokens, new)
                wanted = min(max(end - (new - kept), 0), end - start)
                given = tokens[:, start:end], positions[:, start:end], mask[:, : past + end]
                logits, *rest = _as_list(program(*given, *tensors, dims={"kept": max(wanted, 1)}))
                parts.append([logits[:, :wanted], *rest])
            results = [torch.cat(each, 1) for each in zip(*parts, strict=True)]
        for layer in layers:
            layer.length = past + new
        return results

    def compiled(self, variant: Variant) -> kernsmith.Program:
        if variant not in self._programs:
            with self._lock:
                if variant not in self._programs:
                    self._programs[variant] = self._compile(self._trace_of(variant))
        return self._programs[variant]

    def _trace_of(self, variant: Variant) -> Trace:
        if variant == Variant():
            return self._trace
        return find_trace(self._recipe, self._weights, variant, self._options.db)

    def _constants(self, trace: Trace) -> dict[str, Any]:
        stored = {name: x for each in self._weights.values() for name, x in each.stored.items()}
        return self._files.arrays({name: stored[name] for name in trace.constants})

    def _compile(self, trace: Trace) -> kernsmith.Program:
        program = kernsmith.compile(
            trace.descriptor.encode(),
            constants=self._constants(trace),
            device=self._target,
            db=self._options.db or None,
            frozen=self._options.tune == "frozen",
        )
        if self._options.tune == "now":
            kernsmith.tune(program, budget=self._options.budget)
        return program


def _as_list(results: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def _expanded(positions: Tensor, shape: tuple[int, int]) -> Tensor:
    if positions.shape not in (shape[1:], (1, shape[1])):
        raise ValueError(f"position_ids has shape {tuple(positions.shape)}, but must have {shape}")
    return positions.expand(shape).contiguous()
