"""A run's tables and TensorBoard events. They can be cut back to a checkpoint, so they go on with no gap or double."""

import csv
import importlib
import io
import itertools
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from distac.runs.files import write_atomically
from distac.training.messages import Report

METRICS, EPISODES, EVALUATIONS = "metrics.csv", "episodes.csv", "evaluations.csv"
EVENTS = "events.out.tfevents.*.distac[0-9]*"
AXES = ("steps", "seconds", "updates", "episodes")
_FLUSH_SECONDS = 0.5  # tensorboardX syncs to disk at each flush


class Table:
    """A CSV file of numbers, of which the first `rows` are kept if it is there already."""

    def __init__(self, file: Path, columns: Sequence[str], rows: int) -> None:
        self.file, self.columns, self.rows = file, list(columns), 0
        if not rows or not file.exists():
            write_atomically(file, _text([columns]).encode())
            return
        with file.open("r+b") as stream:
            self.columns = next(csv.reader([stream.readline().decode("utf-8-sig")]))
            self.rows = sum(1 for _ in itertools.islice(stream, rows))
            stream.truncate(stream.tell())

    def add(self, rows: Sequence[Iterable[Any]]) -> None:
        if rows:
            with self.file.open("a", encoding="utf-8", newline="") as stream:
                stream.write(_text(rows))
            self.rows += len(rows)

    def add_named(self, rows: Sequence[Mapping[str, float]]) -> None:
        if new := list(dict.fromkeys(name for row in rows for name in row if name not in self.columns)):
            self.columns += new
            earlier = [line + b"," * len(new) + b"\n" for line in self.file.read_bytes().splitlines()[1:]]
            write_atomically(self.file, b"".join([_text([self.columns]).encode(), *earlier]))
        self.add([[row.get(name) for name in self.columns] for row in rows])


class Logs:
    def __init__(self, folder: Path, infos: Sequence[str], evaluates: bool, marks: Mapping[str, int]) -> None:
        """`marks` are those of the checkpoint that the run goes on from. Whatever was written after it is removed."""
        self._folder, self._flushed, self._steps = folder, 0.0, marks.get("steps", 0)
        columns: dict[str, Sequence[str]] = {METRICS: AXES}
        columns[EPISODES] = ["episode", "steps", "seconds", "worker", "return", "length", *(f"info/{k}" for k in infos)]
        if evaluates or (folder / EVALUATIONS).exists():
            columns[EVALUATIONS] = ["steps", "seconds", "return", "low", "high"]
        self._tables = {name: Table(folder / name, each, marks.get(name, 0)) for name, each in columns.items()}

        self._event_sizes = {file.name: marks[file.name] for file in folder.glob(EVENTS) if file.name in marks}
        for file in folder.glob(EVENTS):
            os.truncate(file, min(marks[file.name], file.stat().st_size)) if file.name in marks else file.unlink()
        tensorboard, suffix = _import_tensorboard(), f".distac{len(self._event_sizes):04}"
        self._protocol = tensorboard.proto.event_pb2
        # Not SummaryWriter, whose `flush` leaves events in a queue and whose thread takes one scalar at a time.
        self._events = tensorboard.event_file_writer.EventsWriter(str(folder.resolve() / "events"), suffix)
        (self._event_file,) = (file for file in folder.glob(EVENTS) if file.name not in self._event_sizes)
        # A TensorBoard that is running has read what was just removed. This makes it forget.
        start = self._protocol.SessionLog(status=self._protocol.SessionLog.START)
        self._events.write_event(self._protocol.Event(wall_time=time.time(), step=self._steps + 1, session_log=start))

    def add(self, report: Report) -> None:
        self._steps = report.totals["steps"]
        self._tables[EPISODES].add(report.episodes)
        self._tables[METRICS].add_named(report.rows)
        for row in report.rows:
            self._add_event(int(row["steps"]), {name: value for name, value in row.items() if name not in AXES})
        if report.rows and time.monotonic() >= self._flushed + _FLUSH_SECONDS:
            self._events.flush()
            self._flushed = time.monotonic()

    def add_evaluation(self, steps: int, seconds: float, mean: float, interval: tuple[float, float]) -> None:
        self._tables[EVALUATIONS].add([(steps, seconds, mean, *interval)])
        self._add_event(steps, {"evaluation_return": mean})

    def marks(self) -> dict[str, int]:
        """How far each file has come: tables in rows, and events in bytes."""
        self._events.flush()
        sizes = self._event_sizes | {self._event_file.name: self._event_file.stat().st_size}
        return {"steps": self._steps} | {name: table.rows for name, table in self._tables.items()} | sizes

    @property
    def tables(self) -> list[Path]:
        return [table.file for table in self._tables.values()]

    def close(self) -> None:
        self._events.close()

    def _add_event(self, steps: int, values: Mapping[str, float]) -> None:
        event = self._protocol.Event(wall_time=time.time(), step=steps)
        for name, value in values.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._events.write_event(event)


def _text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _import_tensorboard() -> Any:
    """tensorboardX imports torch, if it can, for one type hint. That would take a second from the workers' cores."""
    if "torch" in sys.modules:
        return importlib.import_module("tensorboardX")
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("tensorboardX")
    finally:
        del sys.modules["torch"]
