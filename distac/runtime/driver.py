"""The driver. It starts the workers and the server, looks in a few times a second, and alone writes the run folder.

It is never on the path of an update.
"""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from distac.errors import InputError
from distac.locate import has_path
from distac.machine import usable_cores
from distac.presets.resolve import Request
from distac.runs.environment import describe, unrecorded
from distac.runs.folder import FAILURES, RunFolder, check_free, options_of_run
from distac.runs.saved import write_snapshot
from distac.runtime.callback import Callback, Progress
from distac.runtime.console import Console
from distac.runtime.interface import Runtime
from distac.runtime.ray_start import connect
from distac.runtime.signals import Interrupts
from distac.runtime.workspace import pickle_for_actors
from distac.training.messages import Job, Report


class Run(NamedTuple):
    path: Path
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)


class Driver:
    def __init__(self, request: Request, callback: Callback | None, began: float) -> None:
        """`began` is the time, since the epoch, from which start-up counts."""
        self.request, self.config, self.callback, self.began = request, request.config, callback, began
        self.console, self.interrupts = Console(self.config.quiet), Interrupts()
        self.startup_seconds: float | None = None
        self.finished: Run | None = None

    def run(self) -> Run:
        check_free(self.config.out)
        with self.interrupts:
            try:
                with self._runtime() as runtime:
                    job = self._job(runtime)
                    runtime.start(job)
                    self._train(runtime, job)
            finally:
                if self.finished:
                    self.console.sum_up(self.finished.summary, self.finished.path, self._hint(self.finished.summary))
        assert self.finished is not None
        return self.finished

    @contextlib.contextmanager
    def _runtime(self) -> Iterator[Runtime]:
        recipe, config = self.request.recipe, self.config
        with contextlib.ExitStack() as stack:
            runtime: Runtime
            if config.local:
                from distac.runtime.local import LocalRuntime

                runtime = LocalRuntime(recipe, config, self.interrupts.asked)
            else:
                pickled = pickle_for_actors((recipe, config))
                connection = stack.enter_context(connect(config.address, config.workers + 1, config.verbose))
                self.interrupts.install()
                if connection.own and config.workers > usable_cores():
                    self.console.say(f"{config.workers} workers will share {usable_cores()} cores.")
                from distac.runtime.on_ray import RayRuntime

                runtime = RayRuntime(pickled, config, connection, self.console.say)
            yield stack.enter_context(contextlib.closing(runtime))

    def _job(self, runtime: Runtime) -> Job:
        job = self.request.job(runtime.open_envs())
        if job.config.device == "auto":
            job = job._replace(config=dataclasses.replace(job.config, device="cuda" if runtime.has_gpu() else "cpu"))
        self.config = job.config
        return job

    def _train(self, runtime: Runtime, job: Job) -> None:
        self.interrupts.defer()
        options = options_of_run(job.config, job.algorithm)
        folder = RunFolder(describe(job, self.request.recipe), options)
        progress, outcome = Progress(options, folder.path, runtime), "failed"
        try:
            self._announce(folder.path)
            outcome = self._watch(runtime, folder, progress)
        except InputError:
            outcome = "refused"
            raise
        finally:
            self.console.end()
            with contextlib.closing(folder):
                report = self._finish(runtime, folder, "interrupted" if self.interrupts.asked.is_set() else outcome)
            if outcome == "refused" and not report.totals["steps"]:
                folder.discard()
                self.finished = None
        self._call_back(progress, report)

    def _announce(self, path: Path) -> None:
        config = self.config
        if config.ignore_keys:
            self.console.say(f"The agent does not see the observation's {', '.join(config.ignore_keys)}.")
        if missing := unrecorded(config):
            self.console.say(f"{', '.join(missing)} has no import path: give `evaluate` the environment again.")
        if not has_path(config.encoder):
            self.console.say(f"{config.encoder} has no import path: give it to `load` again, as encoder=.")
        self.console.begin(config, path)

    def _watch(self, runtime: Runtime, folder: RunFolder, progress: Progress) -> str:
        """Returns why the run ends."""
        saved, restarts = time.monotonic(), 0
        while not self.interrupts.asked.is_set():
            report = self._record(runtime.poll(), folder)
            for restart in runtime.restarts.history[restarts:]:
                restarts += 1
                folder.add_failure(restart.cause)
                cause = restart.cause.splitlines()[-1]
                self.console.say(f"Replacing worker {restart.worker} (see {FAILURES}): {cause}")
            self.console.show(report)
            self._call_back(progress, report)
            if report.stopped or (report.seconds_since_start or 0) >= (self.config.seconds or float("inf")):
                return "solved" if report.totals["solved"] else "finished"
            if progress.stopped:
                return "stopped"
            if time.monotonic() >= saved + self.config.checkpoint_every:
                write_snapshot(folder.path, runtime.snapshot())
                saved = time.monotonic()
        return "interrupted"

    def _finish(self, runtime: Runtime, folder: RunFolder, outcome: str) -> Report:
        report = runtime.stop()
        write_snapshot(folder.path, runtime.snapshot())  # before the logs, as it matters most
        self._record(report, folder)
        summary = {
            "algorithm": self.config.algorithm,
            "env": self.config.env,
            "outcome": "failed" if outcome == "refused" else outcome,
            **report.totals,
            "started_at": self.began,
            "startup_seconds": self.startup_seconds,
            "total_seconds": time.time() - self.began,
            "worker_restarts": len(runtime.restarts.history),
            "server_restarts": 0,  # a server that dies ends the run
        }
        folder.write_summary(summary)
        self.finished = Run(folder.path, summary)
        return report

    def _record(self, report: Report, folder: RunFolder) -> Report:
        if self.startup_seconds is None and report.seconds_since_start is not None:
            self.startup_seconds = time.time() - report.seconds_since_start - self.began
        folder.add(report)
        return report

    def _call_back(self, progress: Progress, report: Report) -> None:
        for row in report.rows:
            if self.callback and not progress.stopped:
                progress.metrics = row
                self.callback(progress)

    def _hint(self, summary: dict[str, Any]) -> str | None:
        config = self.config
        if self.request.known or config.envs_per_worker > 1 or config.ship != "gradients" or not summary["seconds"]:
            return None
        share = summary["env_seconds"] / (summary["seconds"] * (1 if config.local else config.workers))
        if share >= 0.5:
            return None
        return (
            f"The environment took only {share:.0%} of the workers' time. "
            "If it allows several copies in one process, --envs-per-worker 16 would be faster."
        )
