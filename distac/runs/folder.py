"""The run folder. The driver alone writes it."""

import csv
import dataclasses
import itertools
import json
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from distac.config import Config, format_yaml
from distac.errors import InputError
from distac.runs.curves import METRICS, Curves
from distac.runs.saved import DESCRIPTION, TENSORS, Description, write_atomically, write_description
from distac.training.messages import Report

CONFIG, EPISODES, SUMMARY = "config.yaml", "episodes.csv", "summary.json"
FAILURES = "failures.log"
_FILES = (FAILURES, CONFIG, EPISODES, SUMMARY, METRICS, DESCRIPTION, TENSORS)


def check_free(out: str | None) -> None:
    """Refuse a folder in which a run would overwrite anything, or which cannot be made."""
    path = Path(out or "runs").expanduser().absolute()
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"The run cannot go in {path}: {nearest} is a file. Choose another --out.")
    if out and (taken := [name for name in _FILES if (path / name).exists()]):
        if DESCRIPTION not in taken:
            raise InputError(f"{out} already has a file {taken[0]}, which the run would replace. Choose another --out.")
        raise InputError(f"{out} already holds a run. Choose another --out; to go on from it, add --init-from {out}")


def options_of_run(config: Config, algorithm: Any) -> dict[str, Any]:
    """Every option as resolved, as plain data. Where the run is kept is no part of it."""
    options: dict[str, Any] = json.loads(json.dumps(dataclasses.asdict(config) | dataclasses.asdict(algorithm)))
    del options["out"]
    return options


class RunFolder:
    def __init__(self, description: Description, options: Mapping[str, Any]) -> None:
        config = description.config
        try:
            self.path = _make(config)
            with (self.path / CONFIG).open("x", encoding="utf-8") as stream:  # of two runs at once, one gets it
                stream.write(format_yaml(options))
        except OSError as error:
            check_free(config.out)
            raise InputError(f"The run's folder could not be written: {error}") from None
        write_description(self.path, description)
        self._before = set(self.path.glob("events.*"))
        self._curves = Curves(self.path)
        self._episodes = (self.path / EPISODES).open("w", encoding="utf-8", newline="")
        self._episode_writer = csv.writer(self._episodes, lineterminator="\n")
        infos = [f"info/{key}" for key in config.log_info]
        self._episode_writer.writerow(["episode", "steps", "seconds", "worker", "return", "length", *infos])

    def add(self, report: Report) -> None:
        self._curves.add(report.rows)
        self._episode_writer.writerows(report.episodes)
        self._episodes.flush()

    def add_failure(self, text: str) -> None:
        with (self.path / FAILURES).open("a", encoding="utf-8") as stream:
            stream.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n\n")

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomically(self.path / SUMMARY, json.dumps(summary, indent=1).encode() + b"\n")

    def close(self) -> None:
        try:
            self._curves.close()
        finally:
            self._episodes.close()

    def discard(self) -> None:
        """Remove a closed run that never took a step, so that the mended command can use the same folder."""
        for file in [*(self.path / name for name in _FILES), *set(self.path.glob("events.*")) - self._before]:
            file.unlink(missing_ok=True)
        if not any(self.path.iterdir()) and self.path.resolve() != Path.cwd():
            self.path.rmdir()


def _make(config: Config) -> Path:
    if config.out:
        path = Path(config.out).expanduser()
        path.mkdir(parents=True, exist_ok=True)
        return path
    names = (re.sub(r"[^\w.-]+", "-", name.rpartition(":")[2]).strip("-") for name in (config.algorithm, config.env))
    stem = "-".join([*names, time.strftime("%Y%m%d-%H%M%S")])
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path
