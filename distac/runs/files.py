"""Files that are whole or absent, whenever the process or the disk gives out, and that are checked when read."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from distac.errors import InputError
from distac.experience.rollout import Array

FORMAT = 1


class Damaged(InputError):
    """A file is missing, cut off or altered."""


def write_atomically(file: Path, content: bytes) -> None:
    partial = file.with_name(f".{file.name}.partial")
    try:
        partial.write_bytes(content)
        sync(partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # where a new name lasts only once its folder is synced
        sync(file.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_tensors(file: Path, tensors: Mapping[str, Array], record: Any = None) -> None:
    """A safetensors file, whose metadata holds the format, a JSON record, and a SHA-256 of record and tensors."""
    contiguous, text = {name: np.asarray(array, order="C") for name, array in tensors.items()}, json.dumps(record)
    metadata = {"format": str(FORMAT), "record": text, "sha256": _digest(contiguous, text)}
    write_atomically(file, safetensors.numpy.save(contiguous, metadata))


def read_tensors(file: Path) -> tuple[dict[str, Array], Any]:
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            metadata, names = stored.metadata() or {}, stored.keys()
            tensors = {name: stored.get_tensor(name) for name in names}
    except (OSError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise Damaged(f"{file} is missing or damaged ({error}).") from None
    if metadata.get("sha256") != _digest(tensors, metadata.get("record", "")):
        raise Damaged(f"{file} is damaged: its contents do not match its checksum.")
    return tensors, json.loads(metadata["record"])


def read_record(file: Path) -> Any:
    """The record alone, unchecked. None if even that cannot be read."""
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            return json.loads(stored.metadata()["record"])
    except (OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError):
        return None


def _digest(tensors: Mapping[str, Array], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def under(prefix: str, tensors: Mapping[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}
