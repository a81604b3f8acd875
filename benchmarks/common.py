"""Running distac as a user does: a new process, through the command line."""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
DISTAC = [sys.executable, "-m", "distac"]
PEERS = ROOT / ".peers/main/bin/python"  # `make peers` installs them
CREWS = ("--workers 1", "--workers 16", "--workers 16 --ship rollouts")


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def trained(*command: object) -> Iterator[tuple[Path, dict]]:
    """Run a training command, and yield its folder and its summary."""
    with tempfile.TemporaryDirectory() as folder:
        output_of(*command, "--out", folder)
        yield Path(folder), json.loads(Path(folder, "summary.json").read_text())


def score_of(folder: Path, episodes: int = 100) -> float:
    """The saved agent's mean, in a new process."""
    command = *DISTAC, "eval", folder, "--episodes", episodes, "--seed", 10_000, "--json"
    return json.loads(output_of(*command))["mean_return"]


def steps_per_second(*arguments: object, seconds: float, warm_up: float = 1.0) -> float:
    """Over about `seconds`, which begin once the run has been learning for `warm_up`, as the peers' do."""
    command = *DISTAC, "train", *arguments, "--seconds", warm_up + seconds
    with trained(*command) as (folder, _), (folder / "metrics.csv").open() as stream:
        rows = [(float(row["seconds"]), float(row["steps"])) for row in csv.DictReader(stream)]
    rows = [row for row in rows if row[0] >= warm_up]
    return (rows[-1][1] - rows[0][1]) / (rows[-1][0] - rows[0][0])


def peer_output(python: Path, script: str, work: dict) -> dict:
    """Run one of the scripts in peers/, and return what it reported."""
    with ray_kept_local() as environment:
        command = [python, ROOT / "benchmarks/peers" / script, json.dumps(work)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if "result: " not in done.stdout:
        raise RuntimeError(f"{script} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.partition("result: ")[2].splitlines()[0])


def spread(values: Sequence[float], form: str = ",.0f") -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


@contextmanager
def ray_kept_local() -> Iterator[dict[str, str]]:
    """The variables for a process that starts Ray without distac, which keep that Ray on this machine."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        safe = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
        yield os.environ | safe | {"HOME": home, "USERPROFILE": home}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
