"""The run folder. One driver at a time writes it."""

import contextlib
import csv
import itertools
import json
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock

from distac.config import Config, format_yaml
from distac.errors import InputError
from distac.runs.checkpoints import Checkpoint, Checkpoints
from distac.runs.files import sync, write_atomically
from distac.runs.logs import EPISODES, EVALUATIONS, EVENTS, METRICS, Logs
from distac.runs.saved import BEST, CHECKPOINTS, DESCRIPTION, TENSORS, Description, checkpoint_files, write_description
from distac.training.messages import State

CONFIG, SUMMARY, FAILURES, PICTURE = "config.yaml", "summary.json", "failures.csv", "curves.png"
SERVER = "server"  # who failed, where it is not "worker N"
_LOCK = ".lock"
_FILES = (FAILURES, CONFIG, EPISODES, EVALUATIONS, SUMMARY, METRICS, PICTURE, DESCRIPTION, TENSORS, BEST)


def check_free(out: str | None) -> None:
    """Refuse a folder in which a run would overwrite anything, or which cannot be made."""
    path = Path(out or "runs").expanduser().absolute()
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"The run cannot go in {path}: {nearest} is a file. Choose another --out.")
    taken = [name for name in _FILES if (path / name).exists()] + [file.name for file in checkpoint_files(path)]
    if out and DESCRIPTION in taken:
        raise InputError(f"{out} already holds a run. Add --resume to go on with it, or choose another --out.")
    if out and taken:
        raise InputError(f"{out} already has a file {taken[0]}, which the run would replace. Choose another --out.")


def read_summary(run: Path) -> dict[str, Any] | None:
    """None for a run that is still going, or was killed."""
    try:
        return dict(json.loads((run / SUMMARY).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def read_failures(run: Path) -> list[dict[str, str]]:
    if not (run / FAILURES).exists():
        return []
    with (run / FAILURES).open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        return [row for row in csv.DictReader(stream) if row.get("cause")]


class RunFolder:
    logs: Logs  # from `rewind` on

    def __init__(self, path: Path) -> None:
        """Take the folder's lock. The system holds it for this process, and frees it however the process ends."""
        self.path, self.checkpoints = path, Checkpoints(path)
        self._lock = filelock.FileLock(path / _LOCK, blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another process is writing the run in {path}. Stop that one first.") from None
        self._writer = ThreadPoolExecutor(1, "checkpoints")
        self._writing: Future[None] | None = None
        self._open_logs = contextlib.ExitStack()

    @classmethod
    def new(cls, config: Config) -> "RunFolder":
        try:
            folder = cls(make_folder(config.out, config.algorithm, config.env))
        except OSError as error:
            raise InputError(f"The run's folder could not be written: {error}") from None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(folder.close)
            check_free(config.out)  # again, as another run may have taken it while this one started
            on_failure.pop_all()
        return folder

    def describe(self, description: Description) -> None:
        write_description(self.path, description)  # first, as it is what makes the folder a run
        write_atomically(self.path / CONFIG, format_yaml(description.options).encode())
        (self.path / SUMMARY).unlink(missing_ok=True)

    def newest(self, say: Callable[[str], None]) -> Checkpoint | None:
        self.finish_saving()
        return self.checkpoints.newest(say)

    def rewind(self, config: Config, checkpoint: Checkpoint | None) -> None:
        """Open the logs, as they were at this checkpoint."""
        self._open_logs.close()
        marks = checkpoint.notes["logs"] if checkpoint else {}
        self.logs = Logs(self.path, config.log_info, bool(config.eval_every), marks)
        self._open_logs.callback(self.logs.close)

    def save(self, state: State, notes: Mapping[str, Any]) -> None:
        """Write a checkpoint in the background. `finish_saving` raises if that failed."""
        checkpoint, tables = Checkpoint(state, {**notes, "logs": self.logs.marks()}), self.logs.tables

        def write() -> None:
            for table in tables:
                sync(table)
            self.checkpoints.write(checkpoint)

        self._writing = self._writer.submit(write)

    @property
    def saving(self) -> bool:
        if self._writing and self._writing.done():
            self.finish_saving()
        return self._writing is not None

    def finish_saving(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def add_failure(self, steps: int, seconds: float, who: str, cause: str) -> None:
        with (self.path / FAILURES).open("a", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            rows: list[Any] = [] if stream.tell() else [("time", "steps", "seconds", "who", "cause")]
            rows.append((time.strftime("%Y-%m-%d %H:%M:%S"), steps, round(seconds, 3), who, cause[:100_000]))
            csv.writer(stream, lineterminator="\n").writerows(rows)

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_atomically(self.path / SUMMARY, json.dumps(summary, indent=1).encode() + b"\n")

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            closing.callback(self._lock.release)
            closing.callback(self._open_logs.close)
            self._writer.shutdown()

    def discard(self) -> None:
        """Remove a new run that never took a step, so that the mended command can use the same folder."""
        self.close()
        own = [*(self.path / name for name in (*_FILES, _LOCK)), *self.path.glob(EVENTS), *checkpoint_files(self.path)]
        for file in own:
            file.unlink(missing_ok=True)
        for folder in (self.path / CHECKPOINTS, self.path):
            if folder.is_dir() and not any(folder.iterdir()) and folder.resolve() != Path.cwd():
                folder.rmdir()


def make_folder(out: str | None, *labels: str) -> Path:
    """`out`, or with none a new folder under runs/, named by the labels and the time."""
    if out:
        path = Path(out).expanduser()
        path.mkdir(parents=True, exist_ok=True)
        return path
    names = (re.sub(r"[^\w.-]+", "-", label.rpartition(":")[2]).strip("-") for label in labels)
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
