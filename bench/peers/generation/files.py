"""The GGUF files to measure on. Each is made once, and kept in the tools folder."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from generation import llama

FOLDER = Path(os.environ.get("KERNSMITH_TOOLS", Path(sys.prefix).parent)) / "gguf"
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPES = ("Q4_0", "Q4_K_M", "Q8_0")

# A tensor's name, its numbers or the bytes of its blocks, and the type of those blocks.
Tensors = Iterator[tuple[str, NDArray[Any], gguf.GGMLQuantizationType | None]]


@dataclass(frozen=True)
class Sizes:
    layers: int
    hidden: int
    intermediate: int
    heads: int
    key_heads: int
    vocabulary: int
    context: int
    rope_theta: float

    architecture: ClassVar[str] = "llama"

    @property
    def head_size(self) -> int:
        return self.hidden // self.heads

    def narrow_twin(self) -> "Sizes":
        return replace(self, hidden=256, intermediate=256, vocabulary=1024)

    def add_own_keys(self, writer: gguf.GGUFWriter) -> None: ...

    def layer(self) -> dict[str, tuple[int, ...]]:
        hidden = self.hidden
        queries, keys = self.head_size * self.heads, self.head_size * self.key_heads
        return {
            "attn_norm": (hidden,),
            "attn_q": (queries, hidden),
            "attn_k": (keys, hidden),
            "attn_v": (keys, hidden),
            "attn_output": (hidden, queries),
            "ffn_norm": (hidden,),
            "ffn_gate": (self.intermediate, hidden),
            "ffn_up": (self.intermediate, hidden),
            "ffn_down": (hidden, self.intermediate),
        }

    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The embedding is also the output layer."""
        hidden, layer = self.hidden, self.layer()
        return {
            "token_embd.weight": (self.vocabulary, hidden),
            **{f"blk.{n}.{name}.weight": layer[name] for n in range(self.layers) for name in layer},
            "output_norm.weight": (hidden,),
        }


@dataclass(frozen=True)
class Qwen3MoeSizes(Sizes):
    experts: int
    chosen: int

    architecture: ClassVar[str] = "qwen3moe"

    @property
    def head_size(self) -> int:
        return 128

    def narrow_twin(self) -> Sizes:
        return Sizes.narrow_twin(replace(self, experts=2, chosen=1))

    def add_own_keys(self, writer: gguf.GGUFWriter) -> None:
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_expert_count(self.experts)
        writer.add_expert_used_count(self.chosen)
        writer.add_expert_feed_forward_length(self.intermediate)

    def layer(self) -> dict[str, tuple[int, ...]]:
        layer = super().layer()
        for name in ("ffn_gate", "ffn_up", "ffn_down"):
            layer[f"{name}_exps"] = self.experts, *layer.pop(name)
        norms = dict.fromkeys(("attn_q_norm", "attn_k_norm"), (self.head_size,))
        return {**layer, **norms, "ffn_gate_inp": (self.experts, self.hidden)}


SMOLLM2 = Sizes(30, 576, 1536, 9, 3, 49152, 8192, 1e5)
LLAMA_3_2_1B = Sizes(16, 2048, 8192, 32, 8, 128256, 131072, 5e5)
# A token costs in each layer what it does in Qwen3-30B-A3B, which has 48 layers of 128 experts.
SMALL_QWEN3_MOE = Qwen3MoeSizes(8, 2048, 768, 32, 4, 32768, 40960, 1e6, experts=32, chosen=8)
_NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, SMOLLM2.layers)


def pretrained_json(name: str) -> Any:
    return json.loads(Path(hf_hub_download(PRETRAINED, name)).read_text())


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    """SmolLM2's, cut to the size, or filled up to it with unused tokens."""
    tokenizer, settings = map(pretrained_json, ("tokenizer.json", "tokenizer_config.json"))
    ids = {token: n for token, n in tokenizer["model"]["vocab"].items() if n < size}
    types = [gguf.TokenType.NORMAL] * len(ids) + [gguf.TokenType.UNUSED] * (size - len(ids))
    for special in tokenizer["added_tokens"]:
        types[special["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(
        sorted(ids, key=ids.__getitem__) + [f"[PAD{n}]" for n in range(len(ids), size)]
    )
    writer.add_token_types(types)
    writer.add_token_merges([x for x in tokenizer["model"]["merges"] if x.replace(" ", "") in ids])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_pad_token_id(ids[settings["pad_token"]])
    writer.add_unk_token_id(ids[settings["unk_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def write_model(path: Path, sizes: Sizes, tensors: Tensors) -> None:
    writer = gguf.GGUFWriter(path, sizes.architecture)
    writer.add_block_count(sizes.layers)
    writer.add_context_length(sizes.context)
    writer.add_embedding_length(sizes.hidden)
    writer.add_feed_forward_length(sizes.intermediate)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(sizes.head_size)
    writer.add_rope_freq_base(sizes.rope_theta)
    writer.add_vocab_size(sizes.vocabulary)
    sizes.add_own_keys(writer)
    add_tokenizer(writer, sizes.vocabulary)
    for name, array, kind in tensors:
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def in_gguf(name: str) -> tuple[str, int]:
    """A parameter's name there, and its count of heads if their rows are in another order:
    llama.cpp's RoPE pairs neighbouring rows, and transformers' the two halves of a head."""
    heads = {"q_proj": SMOLLM2.heads, "k_proj": SMOLLM2.key_heads}.get(name.split(".")[-2], 0)
    return str(_NAMES.get_name(name, try_suffixes=[".weight"])), heads


def pretrained_tensors() -> Tensors:
    from safetensors.torch import load_file

    for parameter, tensor in load_file(hf_hub_download(PRETRAINED, "model.safetensors")).items():
        name, heads = in_gguf(parameter)
        if heads:
            tensor = tensor.view(heads, 2, -1, tensor.shape[1]).transpose(1, 2).flatten(0, 2)
        yield name, (tensor.half() if tensor.ndim == 2 else tensor.float()).numpy(), None


def write_pretrained(path: Path, recipe: str) -> None:
    write_model(path.with_name("float16"), SMOLLM2, pretrained_tensors())
    llama.quantise(path.with_name("float16"), path, recipe)


def write_random(sizes: Sizes, path: Path, recipe: str) -> None:
    """Quantising a billion weights takes minutes. So llama.cpp quantises a narrow model with the
    same layers and heads, and each matrix is drawn from the blocks of its narrow twin."""
    rng = np.random.default_rng(0)
    narrow = sizes.narrow_twin()

    def weights() -> Tensors:
        for name, shape in narrow.shapes().items():
            yield name, rng.normal(len(shape) == 1, 0.02, shape).astype(np.float32), None

    write_model(path.with_name("float32"), narrow, weights())
    llama.quantise(path.with_name("float32"), path.with_name("narrow"), recipe)
    twins = {each.name: each for each in gguf.GGUFReader(path.with_name("narrow")).tensors}

    def drawn() -> Tensors:
        for name, (*rows, columns) in sizes.shapes().items():
            kind = twins[name].tensor_type
            weights_in_block, bytes_in_block = gguf.GGML_QUANT_SIZES[kind]
            blocks = np.array(twins[name].data).view(np.uint8).reshape(-1, bytes_in_block)
            chosen = rng.integers(len(blocks), size=(*rows, columns // weights_in_block))
            yield name, blocks.take(chosen, axis=0).reshape(*rows, -1), kind

    write_model(path, sizes, drawn())


# The narrow ones show how costs grow with the layers and the context.
NARROW = replace(SMOLLM2, hidden=256, intermediate=768, heads=4, key_heads=2, vocabulary=1024)
MODELS: dict[str, Callable[[Path, str], None]] = {
    "135M": write_pretrained,
    "1B": partial(write_random, LLAMA_3_2_1B),
    "experts": partial(write_random, SMALL_QWEN3_MOE),
    **{f"narrow{n}": partial(write_random, replace(NARROW, layers=n)) for n in (4, 40)},
}


def gguf_file(model: str, recipe: str) -> Path:
    path = FOLDER / f"{model}-{recipe}.gguf"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            MODELS[model](Path(scratch, path.name), recipe)
            Path(scratch, path.name).rename(path)
    return path
