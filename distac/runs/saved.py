"""The saved agent: `agent.json` says what it is, and `agent.safetensors` what it has learned. Neither is pickle."""

import dataclasses
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distac.config import Config
from distac.envs.interface import Spaces
from distac.envs.spaces import from_json, to_json
from distac.errors import InputError
from distac.experience.rollout import Array
from distac.experience.statistics import Statistics
from distac.locate import search_in
from distac.nets.architecture import Architecture
from distac.options import build
from distac.runs.files import FORMAT, Damaged, read_tensors, under, write_atomically
from distac.training.messages import Snapshot

DESCRIPTION, TENSORS, BEST, CHECKPOINTS = "agent.json", "agent.safetensors", "best.safetensors", "checkpoints"
_WEIGHTS, _STATISTICS = "weights/", "statistics/"


class Description(NamedTuple):
    config: Config
    architecture: Architecture
    spaces: Spaces
    registration: dict[str, Any] | None  # how to register the environment's id, if Gymnasium does not
    import_roots: list[str]  # where the user's modules were
    options: dict[str, Any]  # the config's and the algorithm's, as plain data
    chosen: list[str]  # those that the user gave

    def make_importable(self) -> None:
        for folder in self.import_roots:
            search_in(folder)


def write_description(folder: Path, description: Description) -> None:
    record = {
        "format": FORMAT,
        "config": description.options,
        "chosen": description.chosen,
        "architecture": description.architecture._asdict(),
        "observation_space": to_json(description.spaces.observations.space),
        "action_space": to_json(description.spaces.actions.space),
        "masked": description.spaces.masked,
        "registration": description.registration,
        "import_roots": description.import_roots,
    }
    write_atomically(folder / DESCRIPTION, json.dumps(record, indent=1).encode())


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
        rest = (record[key] for key in ("registration", "import_roots", "config", "chosen"))
        return Description(config, architecture, spaces, *rest)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {error!r}") from None


def tensors_of(snapshot: Snapshot) -> dict[str, Array]:
    tensors = {_WEIGHTS + name: array for name, array in snapshot.weights.items()}
    return tensors | {_STATISTICS + name: np.array(value) for name, value in snapshot.statistics._asdict().items()}


def snapshot_in(tensors: Mapping[str, Array]) -> Snapshot:
    steps, mean, variance, return_square = (tensors[_STATISTICS + name] for name in Statistics._fields)
    return Snapshot(under(_WEIGHTS, tensors), Statistics(int(steps), mean, variance, float(return_square)))


def checkpoint_files(run: Path) -> list[Path]:
    """The newest first."""
    return sorted((run / CHECKPOINTS).glob(f"state-{'[0-9]' * 8}.safetensors"), reverse=True)


def read_snapshot(run: str | os.PathLike[str], best: bool = False) -> Snapshot:
    """The latest agent, from the newest whole checkpoint if its own file is damaged; or the best one."""
    folder = Path(run).expanduser()
    if best and not (folder / BEST).exists():
        raise InputError(f"{run} has no best agent: a run keeps one if it is given --eval-every.")
    faults: list[Damaged] = []
    for file in [folder / BEST] if best else [folder / TENSORS, *checkpoint_files(folder)]:
        try:
            snapshot = snapshot_in(read_tensors(file)[0])
        except Damaged as fault:
            faults.append(fault)
            continue
        if faults:
            warnings.warn(f"{faults[0]} Using the agent in {file}.", stacklevel=2)
        return snapshot
    raise faults[0]
