"""Checkpoints. Each is one file, and names the files of replay that it needs, which checkpoints share.

A file of replay holds only what is new since the checkpoint before, so large replay is never written twice.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from distac.errors import InputError
from distac.experience.rollout import Array
from distac.runs.files import Damaged, read_record, read_tensors, under, write_tensors
from distac.runs.saved import CHECKPOINTS, TENSORS, checkpoint_files, snapshot_in, tensors_of
from distac.training.messages import State

KEPT = 3
_LEARNER = "learner/"


class Checkpoint(NamedTuple):
    state: State
    notes: dict[str, Any]  # the driver's own: how long the logs were, and the like


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self._run, self._folder = run, run / CHECKPOINTS
        self.counters: Mapping[str, Any] = {}  # of the one that the run goes on from
        self._replay: list[tuple[str, int]] = []  # its files, each with the number of the row after its last
        self._damaged: set[Path] = set()

    def write(self, checkpoint: Checkpoint) -> None:
        """The older ones are removed only once this one is on the disk."""
        state, notes = checkpoint
        self._folder.mkdir(exist_ok=True)
        number = 1 + max((int(file.stem[-8:]) for file in checkpoint_files(self._run)), default=0)
        replay = [(name, end) for name, end in self._replay if end > state.counters.get("oldest_row", end)]
        for segment in state.replay:
            replay.append((f"replay-{number:08}.safetensors", state.counters["rows"]))
            write_tensors(self._folder / replay[-1][0], segment)
        tensors = tensors_of(state.snapshot) | {_LEARNER + name: array for name, array in state.tensors.items()}
        record = {"counters": state.counters, "replay": replay, "notes": notes}
        write_tensors(self._folder / f"state-{number:08}.safetensors", tensors, record)
        self.counters, self._replay = state.counters, replay
        write_tensors(self._run / TENSORS, tensors_of(state.snapshot))
        self._prune()

    def newest(self, say: Callable[[str], None]) -> Checkpoint | None:
        """The newest whole one. None if the run stopped before its first."""
        self.counters, self._replay = {}, []
        files = checkpoint_files(self._run)
        if not files and not (self._run / TENSORS).exists():
            return None
        readable, faulty = [], set[str]()
        for file in files:
            try:
                tensors, record = read_tensors(file)
                readable.append((file, tensors, record))
                if self._whole_replay(record["replay"], faulty, say) == record["replay"]:
                    return self._go_on_from(files, *readable[-1], record["replay"], say)
            except Damaged as fault:
                say(str(fault))
        if not readable:
            raise InputError(
                f"{self._run} has no whole checkpoint to go on from. "
                f"To start a new run from its agent, use --init-from {self._run}"
            )
        say("Replay goes on without what that file and the earlier ones held.")
        return self._go_on_from(files, *readable[0], self._whole_replay(readable[0][2]["replay"], faulty, say), say)

    def _go_on_from(
        self, files: list[Path], file: Path, tensors: Any, record: Any, replay: Any, say: Callable[[str], None]
    ) -> Checkpoint:
        self._damaged, self._replay = set(files[: files.index(file)]), replay
        if self._damaged:
            say(f"Falling back on {file}, from step {record['counters']['ledger']['steps']:,}.")
        # With no replay to restore, the server numbers its rows afresh.
        self.counters = record["counters"] if replay else {}
        segments = _Segments([self._folder / name for name, _ in replay])
        return Checkpoint(
            State(snapshot_in(tensors), under(_LEARNER, tensors), record["counters"], segments), record["notes"]
        )

    def _whole_replay(self, replay: list[Any], faulty: set[str], say: Callable[[str], None]) -> list[Any]:
        """The files after the last damaged one. A step leads only to later rows, so those are of use alone."""

        def whole(entry: Any) -> bool:
            try:
                return entry[0] not in faulty and bool(read_tensors(self._folder / entry[0]))
            except Damaged as fault:
                say(str(fault))
                faulty.add(entry[0])
                return False

        return list(itertools.takewhile(whole, reversed(replay)))[::-1]

    def _prune(self) -> None:
        kept = [file for file in checkpoint_files(self._run) if file not in self._damaged][:KEPT]
        needed = {file.name for file in kept}
        for file in kept:
            needed.update(re.findall(r"replay-\d{8}\.safetensors", str(read_record(file))))
        for file in self._folder.iterdir():
            if re.fullmatch(r"\.?(state|replay)-\d{8}\.safetensors(\.partial)?", file.name) and file.name not in needed:
                file.unlink()


class _Segments(Iterable[Mapping[str, Array]]):
    """Read one at a time, so that replay is never in memory twice."""

    def __init__(self, files: list[Path]) -> None:
        self._files = files

    def __iter__(self) -> Iterator[Mapping[str, Array]]:
        return (read_tensors(file)[0] for file in self._files)
