from collections.abc import Callable
from typing import Any

from kernsmith._constants import ConstantImage, GivenConstant
from kernsmith._libraries import Library
from kernsmith._program import Stats

__version__: str
EXPORTED_BUNDLE: str
EXPORTED_WEIGHTS: str

class Program:
    def __init__(
        self,
        descriptor: bytes,
        device: str,
        db: str,
        frozen: bool,
        constants: list[GivenConstant] | ConstantImage,
        library_for: Callable[[type], Library],
        kernels: bytes,
        /,
    ) -> None: ...
    @staticmethod
    def load(
        path: str,
        device: str,
        constants: list[GivenConstant],
        library_for: Callable[[type], Library],
        /,
    ) -> Program: ...
    @property
    def name(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def inputs(self) -> list[str]: ...
    @property
    def shape_tensors(self) -> list[str]: ...
    @property
    def outputs(self) -> list[str]: ...
    @property
    def constants(self) -> list[str]: ...
    @property
    def fallbacks(self) -> int: ...
    def input_layouts(self, dims: dict[str, int], /) -> dict[str, tuple[tuple[int, ...], str]]: ...
    def constant_image(self) -> ConstantImage: ...
    def state(self) -> dict[str, object]: ...
    def call(
        self,
        arrays: tuple[object, ...],
        dims: dict[str, int] | None,
        stream: int | None,
        library_for: Callable[[type], Library],
    ) -> Any: ...
    def synchronize(self, stream: int, /) -> None: ...
    def refresh(self) -> None: ...
    def stats(self) -> Stats: ...

class DeviceUnavailable(RuntimeError):
    """The device has no memory or no context to spare, which may pass."""

class SharedWorker:
    """Within it, this thread's searches share one worker process, and so one CUDA context."""

    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def gguf_header(
    path: str, /
) -> tuple[dict[str, Any], list[tuple[str, str, tuple[int, ...], int, int]]]:
    """The metadata, in which a long array is a `range`, and each tensor's name, type, shape, offset
    in the file and bytes."""

def safetensors_header(path: str, /) -> list[tuple[str, str, tuple[int, ...], int]]:
    """Each tensor's name, dtype (the file's word, if we lack it), shape and offset in the file."""

def find_trace(db: str, inputs: str, /) -> str | None: ...
def put_trace(db: str, inputs: str, trace: str, /) -> None: ...
def make_bundle(descriptor: bytes, architectures: list[str], state: list[str], /) -> bytes: ...
def snapshot(paths: list[bytes], /) -> bytes: ...
def stats() -> Stats: ...
def tune(
    descriptor: bytes, device: str, db: str, dims: dict[str, int], budget: float, kernels: bytes, /
) -> list[tuple[str, float, float, bool, str, float]]: ...
