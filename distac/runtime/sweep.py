"""Ending an actor's process, with every process that it started, however they have detached, and its files."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import psutil

_MARK = "DISTAC_STARTED_BY"


class Trace(NamedTuple):
    node: str
    pid: int
    created: float  # tells the process from a later one with the same id
    mark: str  # in the environment of the programs that it starts
    folder: Path  # it writes here only once the driver has this trace


def leave_trace(node: str, folder: Path) -> Trace:
    os.environ[_MARK] = secrets.token_hex(16)
    return Trace(node, os.getpid(), psutil.Process().create_time(), os.environ[_MARK], folder)


def sweep(traces: Collection[Trace]) -> None:
    """Run this on the traces' node."""
    marks, births = {trace.mark for trace in traces}, {(trace.pid, trace.created) for trace in traces}
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if (pid, process.create_time()) in births or process.environ().get(_MARK) in marks:
                found |= {process, *process.children(recursive=True)}
    for process in found:
        with contextlib.suppress(psutil.Error):
            process.kill()
    for trace in traces:
        shutil.rmtree(trace.folder, ignore_errors=True)
