"""A run's curves, as `metrics.csv` and as TensorBoard events."""

import csv
import importlib
import io
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from distac.runs.saved import write_atomically

METRICS = "metrics.csv"
_AXES = ("steps", "seconds", "updates", "episodes")
_FLUSH_SECONDS = 0.5  # tensorboardX syncs to disk at each flush


class Curves:
    def __init__(self, folder: Path) -> None:
        self._file = folder / METRICS
        self._columns, self._flushed = list(_AXES), 0.0
        write_atomically(self._file, self._text([], header=True).encode())
        self._tensorboard = _import_tensorboard()
        # Not SummaryWriter, whose `flush` leaves events in a queue and whose thread takes one scalar at a time.
        self._events = self._tensorboard.event_file_writer.EventsWriter(str(folder.resolve() / "events"))

    def add(self, rows: Sequence[Mapping[str, float]]) -> None:
        if not rows:
            return
        if new := dict.fromkeys(name for row in rows for name in row if name not in self._columns):
            with self._file.open(encoding="utf-8", newline="") as stream:
                earlier = list(csv.DictReader(stream))
            self._columns += new
            write_atomically(self._file, self._text(earlier, header=True).encode())
        with self._file.open("a", encoding="utf-8", newline="") as stream:
            stream.write(self._text(rows))

        for row in rows:
            event = self._tensorboard.proto.event_pb2.Event(wall_time=time.time(), step=int(row["steps"]))
            for name, value in row.items():
                if name not in _AXES:
                    event.summary.value.add(tag=name, simple_value=value)
            self._events.write_event(event)
        if time.monotonic() >= self._flushed + _FLUSH_SECONDS:
            self._events.flush()
            self._flushed = time.monotonic()

    def close(self) -> None:
        self._events.close()

    def _text(self, rows: Sequence[Mapping[str, Any]], header: bool = False) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        if header:
            writer.writeheader()
        writer.writerows(rows)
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
