"""The saved agent: `agent.json` says what it is, and `agent.safetensors` what it has learned. Neither is pickle."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from distac.config import Config
from distac.envs.interface import Spaces
from distac.envs.spaces import from_json, to_json
from distac.errors import InputError
from distac.experience.statistics import Statistics
from distac.locate import search_in
from distac.nets.architecture import Architecture
from distac.options import build
from distac.training.messages import Snapshot

FORMAT = 1
DESCRIPTION, TENSORS = "agent.json", "agent.safetensors"
_WEIGHTS, _STATISTICS = "weights/", "statistics/"


class Description(NamedTuple):
    config: Config
    architecture: Architecture
    spaces: Spaces
    registration: dict[str, Any] | None  # how to register the environment's id, if Gymnasium does not
    import_roots: list[str]  # where the user's modules were

    def make_importable(self) -> None:
        for folder in self.import_roots:
            search_in(folder)


def write_description(folder: Path, description: Description) -> None:
    config, architecture, spaces, registration, import_roots = description
    record = {
        "format": FORMAT,
        "config": dataclasses.asdict(config) | {"out": None},  # the folder may move
        "architecture": architecture._asdict(),
        "observation_space": to_json(spaces.observations.space),
        "action_space": to_json(spaces.actions.space),
        "masked": spaces.masked,
        "registration": registration,
        "import_roots": import_roots,
    }
    write_atomically(folder / DESCRIPTION, json.dumps(record, indent=1).encode())


def write_snapshot(folder: Path, snapshot: Snapshot) -> None:
    tensors = {_WEIGHTS + name: array for name, array in snapshot.weights.items()}
    tensors |= {_STATISTICS + name: np.array(value) for name, value in snapshot.statistics._asdict().items()}
    write_atomically(folder / TENSORS, safetensors.numpy.save(tensors, {"format": str(FORMAT)}))


def read_description(run: str | os.PathLike[str]) -> Description:
    file = Path(run).expanduser() / DESCRIPTION
    if not file.is_file():
        raise InputError(f"{run} is not a run's folder: it has no {DESCRIPTION}.")
    try:
        record = json.loads(file.read_bytes())
        if record["format"] != FORMAT:
            raise InputError(f"{run} is in format {record['format']}, and this distac reads {FORMAT}. Upgrade distac.")
        spaces = Spaces.of(from_json(record["observation_space"]), from_json(record["action_space"]))
        spaces = dataclasses.replace(spaces, masked=record["masked"])
        config, architecture = build(Config, record["config"]), Architecture(**record["architecture"])
        return Description(config, architecture, spaces, record["registration"], record["import_roots"])
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {error!r}") from None


def read_snapshot(run: str | os.PathLike[str]) -> Snapshot:
    file = Path(run).expanduser() / TENSORS
    try:
        tensors = safetensors.numpy.load(file.read_bytes())
        steps, mean, variance, return_square = (tensors[_STATISTICS + name] for name in Statistics._fields)
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"{file} is missing or damaged: {error}") from None
    weights = {name.removeprefix(_WEIGHTS): array for name, array in tensors.items() if name.startswith(_WEIGHTS)}
    return Snapshot(weights, Statistics(int(steps), mean, variance, float(return_square)))


def write_atomically(file: Path, content: bytes) -> None:
    """The file holds its old content or its new one, whenever the process or the disk gives out."""
    partial = file.with_name(f".{file.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
