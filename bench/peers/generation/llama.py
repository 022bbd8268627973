"""llama.cpp through its C API, so that no Python but an argmax is charged to it."""

import ctypes
import importlib
import logging
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

sys.path.append(str(Path(sys.prefix) / "llama-cpp"))  # From `scripts/install.sh llama-cpp`.
api = importlib.import_module("llama_cpp")
logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
api.llama_backend_init()

PROMPT_BATCH = 512  # Its default.
# Linux's names for instruction sets, and llama.cpp's.
INSTRUCTIONS = {
    "avx2": "AVX2",
    "avx_vnni": "AVX_VNNI",
    "avx512f": "AVX512",
    "avx512_vnni": "AVX512_VNNI",
    "amx_int8": "AMX_INT8",
    "asimd": "NEON",
    "asimddp": "DOTPROD",
    "i8mm": "MATMUL_INT8",
}

Tokens = NDArray[np.int64]  # Sequences by positions.
Logits = NDArray[np.float32]


def require_native_build() -> None:
    """With OpenMP it has the threads that we have, so neither's spin during the other's turn."""
    flags = Path("/proc/cpuinfo").read_text().split()
    wanted = ["OPENMP", "REPACK", *(name for flag, name in INSTRUCTIONS.items() if flag in flags)]
    built = api.llama_print_system_info().decode()
    if lacking := [name for name in wanted if f" {name} = 1" not in built]:
        sys.exit(f"llama.cpp was built without {', '.join(lacking)}, so it is no fair peer")


def quantise(source: Path, target: Path, recipe: str) -> None:
    settings = api.llama_model_quantize_default_params()
    settings.ftype = getattr(api, f"LLAMA_FTYPE_MOSTLY_{recipe}")
    if api.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp cannot quantise {source} to {recipe}")


class Model:
    """With its defaults: the file is mapped, and the weights are repacked."""

    def __init__(self, path: Path) -> None:
        self.handle = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        if not self.handle:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        self.vocabulary_size: int = api.llama_vocab_n_tokens(api.llama_model_get_vocab(self.handle))
        self.weight_bytes: int = api.llama_model_size(self.handle)

    def __del__(self) -> None:
        api.llama_model_free(self.handle)


class Context:
    """Sequences of one length, and their float16 KV cache."""

    def __init__(
        self,
        model: Model,
        threads: int,
        capacity: int,
        sequences: int = 1,
        *,
        shared: bool = False,
        flash_attention: bool = True,
    ) -> None:
        """`capacity` is each sequence's. In a `shared` cache they can hand each other positions."""
        settings = api.llama_context_default_params()
        settings.n_ctx = capacity if shared else capacity * sequences
        settings.n_seq_max, settings.kv_unified = sequences, shared
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = (
            api.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash_attention
            else api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self._model, self._length = model, 0
        self._handle = api.llama_init_from_model(model.handle, settings)
        self._batch = api.llama_batch_init(PROMPT_BATCH, 0, 1)

    def __del__(self) -> None:
        api.llama_batch_free(self._batch)
        api.llama_free(self._handle)

    def feed(self, tokens: Tokens, *, all_logits: bool = False) -> Logits:
        """A row for each sequence's last token, or for every token, until the next call."""
        sequences, count = tokens.shape
        if count > (most := PROMPT_BATCH // sequences):
            assert not all_logits
            return [self.feed(tokens[:, at : at + most]) for at in range(0, count, most)][-1]
        batch = self._batch
        batch.n_tokens = tokens.size
        for at, token in enumerate(tokens.ravel().tolist()):
            sequence, position = divmod(at, count)
            batch.token[at], batch.pos[at] = token, self._length + position
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, sequence
            batch.logits[at] = all_logits or position == count - 1
        if status := api.llama_decode(self._handle, batch):
            raise RuntimeError(f"llama_decode gave {status}")
        self._length += count
        shape = tokens.size if all_logits else sequences, self._model.vocabulary_size
        return np.ctypeslib.as_array(api.llama_get_logits(self._handle), shape)

    def clear(self) -> None:
        api.llama_memory_clear(api.llama_get_memory(self._handle), False)
        self._length = 0

    def repeat(self, times: int) -> None:
        """Copies the first sequence's cache to later positions, by way of a second sequence."""
        size = api.llama_state_seq_get_size(self._handle, 0)
        state, cache = (ctypes.c_uint8 * size)(), api.llama_get_memory(self._handle)
        api.llama_state_seq_get_data(self._handle, state, size, 0)
        for copy in range(1, times):
            if not api.llama_state_seq_set_data(self._handle, state, size, 1):
                raise RuntimeError("llama.cpp cannot copy its cache")
            api.llama_memory_seq_add(cache, 1, -1, -1, copy * self._length)
            api.llama_memory_seq_cp(cache, 1, 0, -1, -1)
            api.llama_memory_seq_rm(cache, 1, -1, -1)
        self._length *= times
