"""Running distac as a user does: a new process, through the command line."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
DISTAC = [sys.executable, "-m", "distac"]


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def trained(*command: object) -> Iterator[tuple[Path, dict]]:
    """Run a training command, and yield its folder and its summary."""
    with tempfile.TemporaryDirectory() as folder:
        output_of(*command, "--out", folder)
        yield Path(folder), json.loads(Path(folder, "summary.json").read_text())


def steps_per_second(*arguments: object) -> float:
    with trained(*DISTAC, "train", *arguments) as (_, summary):
        return summary["steps_per_second"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
