"""Writes an export's two files, and leaves the folder as it was if that fails."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from kernsmith._core import EXPORTED_BUNDLE, EXPORTED_WEIGHTS


def check_folder(folder: Path) -> None:
    bundle, weights = folder / EXPORTED_BUNDLE, folder / EXPORTED_WEIGHTS
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    for path in (bundle, weights):
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder, and an export needs that name for a file")
    if weights.exists() and not bundle.exists():
        raise FileExistsError(
            f"{weights} is not from an export, and would be overwritten: "
            "move it, or export to another folder"
        )


def write_folder(folder: Path, bundle: bytes, weights: Mapping[str, Tensor]) -> None:
    """Files are replaced and not rewritten, so a program that has the old ones mapped runs on."""
    with contextlib.ExitStack() as undo:
        if not folder.exists():
            folder.mkdir(parents=True)
            undo.callback(folder.rmdir)
        with tempfile.TemporaryDirectory(prefix=".kernsmith-", dir=folder) as name:
            files = Path(name, EXPORTED_BUNDLE), Path(name, EXPORTED_WEIGHTS)
            files[0].write_bytes(bundle)
            save_file(_apart(weights), files[1], {"format": "pt"})
            shutil.copymode(*files)  # safetensors leaves its file to its owner alone.
            for file in files:
                with file.open("rb") as written:
                    os.fsync(written.fileno())
            undo.pop_all()
            for file in files:
                file.replace(folder / file.name)


def _apart(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The format holds only contiguous tensors, and its writer refuses any that share memory."""
    storages, tensors = set(), {}
    for name, weight in weights.items():
        tensor = weight.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        tensors[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    return tensors
