"""Running distac as a user does: a new process, through the command line."""

import json
import os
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


@contextmanager
def ray_kept_local() -> Iterator[dict[str, str]]:
    """The variables for a process that starts Ray without distac, which keep that Ray on this machine."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        safe = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
        yield os.environ | safe | {"HOME": home, "USERPROFILE": home}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
