"""What a run shows: a live bar in a terminal, and plain lines anywhere else."""

import contextlib
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distac.config import Config
from distac.training.messages import Report

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_SECONDS = 5


class Console:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._bar: Progress | None = None
        self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        if not self._quiet:
            with contextlib.suppress(OSError):  # a closed pipe or terminal is no reason to lose a run
                print(text, flush=True)

    def begin(self, config: Config, path: Path) -> None:
        mode = {config.workers: "in step", 1: "asynchronous"}.get(config.quorum_size, f"a quorum of {config.quorum}")
        where = "in this process" if config.local else "on Ray"
        workers = f"{_count(config.workers, 'worker', 'workers')} {where}" + (f", {mode}" if config.workers > 1 else "")
        copies = _count(config.envs_per_worker, "copy", "copies")
        self.say(f"{config.algorithm} on {config.env}: {workers}, {copies} each, seed {config.seed}. Writing to {path}")
        self._last_line = time.monotonic()
        if not self._quiet and sys.stdout.isatty():
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

            columns = BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
            self._bar = Progress(*columns, transient=True, refresh_per_second=4)
            self._task = self._bar.add_task("", total=1)
            self._bar.start()

    def show(self, report: Report) -> None:
        if self._bar:
            self._bar.update(self._task, completed=report.spent, description=status(report.totals))
        elif time.monotonic() >= self._last_line + _LINE_SECONDS:
            self._last_line = time.monotonic()
            self.say(f"{report.spent:4.0%}  {status(report.totals)}")

    def end(self) -> None:
        if self._bar:
            with contextlib.suppress(OSError):
                self._bar.stop()

    def sum_up(self, summary: Mapping[str, Any], path: Path, hint: str | None) -> None:
        self.say(f"{summary['outcome'].capitalize()} after {summary['total_seconds']:.1f} s: {status(summary)}")
        if best := summary["best"]:
            self.say(f"The best evaluation was {best['return']:,.5g}, at step {best['steps']:,}: see eval --best.")
        if hint:
            self.say(hint)
        run = quoted(path)
        self.say(f"The run is in {path}\n  score the agent:  distac eval {run}")
        if summary["outcome"] in ("interrupted", "failed"):
            self.say(f"  go on with it:    distac resume {run}")
        self.say(f"  see the curves:   distac report {run}   (or: tensorboard --logdir {run})")


def quoted(path: Path) -> str:
    return subprocess.list2cmdline([str(path)]) if os.name == "nt" else shlex.quote(str(path))


def status(totals: Mapping[str, Any]) -> str:
    if totals["episodes"]:
        score = f"{totals['episodes']:,} episodes, return {totals['mean_return']:,.5g}"
    else:
        score = f"reward per step {totals['reward_per_step'] or 0:,.4g}"
    return f"{totals['steps']:,} steps, {score}, {totals['steps_per_second']:,.0f} steps/s"


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
