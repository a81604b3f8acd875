"""The driver. It starts the workers and the server, looks in a few times a second, and alone writes the run folder.

It is never on the path of an update. This file begins and ends a run; `supervisor.py` has the loop between.
"""

import contextlib
import dataclasses
import errno
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from distac.config import BUDGETS
from distac.errors import DistacError, InputError, RunError, ServerLost
from distac.locate import has_path
from distac.machine import usable_cores
from distac.presets.resolve import Request
from distac.runs import picture
from distac.runs.checkpoints import Checkpoint
from distac.runs.environment import describe, unrecorded
from distac.runs.folder import SERVER, RunFolder, check_free, read_failures, read_summary
from distac.runtime.bottleneck import bottleneck
from distac.runtime.callback import Callback, Progress
from distac.runtime.console import Console, quoted
from distac.runtime.interface import Runtime
from distac.runtime.ray_start import Connection, connect
from distac.runtime.restarts import Failure, Streak
from distac.runtime.signals import Interrupts
from distac.runtime.supervisor import Supervisor
from distac.runtime.workspace import pickle_for_actors
from distac.training.messages import Job


class Run(NamedTuple):
    path: Path
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)


class Driver:
    def __init__(
        self,
        request: Request,
        callback: Callback | None,
        began: float,
        connection: Connection | None = None,
        draw: bool = True,
    ) -> None:
        """`began` is the time, since the epoch, from which start-up counts. Several runs may share a `connection`."""
        self.request, self.config, self.callback, self.began = request, request.config, callback, began
        self.connection, self.console, self.interrupts = connection, Console(self.config.quiet), Interrupts()
        self.draw = draw
        self.folder: RunFolder | None = None
        self.finished: Run | None = None

    def run(self) -> Run:
        if done := self._done_already():
            self.console.say(f"The run in {done.path} is {done.summary['outcome']}. To train on, give a larger budget.")
            return done
        with self.interrupts, contextlib.ExitStack() as stack:
            stack.callback(self._sum_up)
            stack.enter_context(self._full_disk_explained())
            checkpoint = self._open_earlier(stack)
            runtime = self._runtime(stack, checkpoint.notes["incarnation"] + 1 if checkpoint else 0)
            job = self._job(runtime)
            self._start(runtime, job, checkpoint)
            self.interrupts.defer()
            self.folder = self.folder or stack.enter_context(contextlib.closing(RunFolder.new(self.config)))
            self._train(runtime, job, self.folder, checkpoint)
        assert self.finished is not None
        return self.finished

    def _done_already(self) -> Run | None:
        if not (earlier := self.request.earlier):
            return None
        path = Path(self.config.out or "").expanduser()
        same = all(getattr(self.config, name) == getattr(earlier.config, name) for name in (*BUDGETS, "target_return"))
        summary = read_summary(path) or {}
        return Run(path, summary) if same and summary.get("outcome") in ("solved", "finished") else None

    def _open_earlier(self, stack: contextlib.ExitStack) -> Checkpoint | None:
        if not self.request.earlier:
            check_free(self.config.out)
            return None
        self.folder = stack.enter_context(contextlib.closing(RunFolder(Path(self.config.out or "").expanduser())))
        return self.folder.newest(self.console.say)

    def _runtime(self, stack: contextlib.ExitStack, incarnation: int) -> Runtime:
        recipe, config = self.request.recipe, self.config
        runtime: Runtime
        if config.local:
            from distac.runtime.local import LocalRuntime

            runtime = LocalRuntime(recipe, config, incarnation, self.interrupts.asked)
        else:
            pickled = pickle_for_actors((recipe, config))
            joined = self.connection or stack.enter_context(connect(config.address, config.workers + 1, config.verbose))
            self.interrupts.install()
            if joined.own and config.workers > usable_cores():
                self.console.say(f"{config.workers} workers will share {usable_cores()} cores.")
            from distac.runtime.on_ray import RayRuntime

            runtime = RayRuntime(pickled, config, joined, incarnation, self.console.say)
        return stack.enter_context(contextlib.closing(runtime))

    def _job(self, runtime: Runtime) -> Job:
        job = self.request.job(runtime.open_envs())
        if job.config.device == "auto":
            job = job._replace(config=dataclasses.replace(job.config, device="cuda" if runtime.has_gpu() else "cpu"))
        self.config = job.config
        return job

    @staticmethod
    def _start(runtime: Runtime, job: Job, checkpoint: Checkpoint | None) -> None:
        streak = Streak()
        while True:
            try:
                return runtime.start(job, checkpoint.state if checkpoint else None)
            except ServerLost as lost:
                time.sleep(streak.add(str(lost), progressed=False))
                runtime.failures.append(Failure(SERVER, str(lost)))

    def _train(self, runtime: Runtime, job: Job, folder: RunFolder, checkpoint: Checkpoint | None) -> None:
        description = describe(job, self.request.recipe, self.request.chosen)
        folder.describe(description)
        progress = Progress(description.options, folder.path, runtime)
        for method, args, kwargs in checkpoint.notes["calls"] if checkpoint else ():
            progress.call_envs(method, *args, **kwargs)
        supervisor = Supervisor(job, runtime, folder, self.console, progress, self.callback, self.interrupts.asked)
        supervisor.go_on_from(checkpoint)
        self._announce(folder.path, supervisor.report.totals["steps"])
        try:
            outcome = supervisor.watch()
        except BaseException as error:
            self._save_what_is_left(supervisor)
            if isinstance(error, InputError) and not supervisor.report.totals["steps"] and not self.request.earlier:
                folder.discard()
            else:
                self._write_summary(supervisor, "interrupted" if self.interrupts.asked.is_set() else "failed")
            raise
        finally:
            self.console.end()
        folder.finish_saving()
        self._write_summary(supervisor, outcome)

    def _save_what_is_left(self, supervisor: Supervisor) -> None:
        """Whatever goes wrong here, it is the first error that the user needs to see."""
        supervisor.callback = None
        with contextlib.suppress(DistacError, OSError):
            supervisor.note_failures()
            if supervisor.server_up:
                supervisor.runtime.stop()
                supervisor.save()
            supervisor.folder.finish_saving()

    def _write_summary(self, supervisor: Supervisor, outcome: str) -> None:
        folder = supervisor.folder
        failed = [failure["who"] for failure in read_failures(folder.path)]
        summary = {
            "algorithm": self.config.algorithm,
            "env": self.config.env,
            "outcome": outcome,
            **supervisor.report.totals,
            "best": supervisor.evaluations.best,
            "placement": supervisor.runtime.placement(),
            "started_at": self.began,
            "startup_seconds": supervisor.first_update and supervisor.first_update - self.began,
            "total_seconds": time.time() - self.began,
            "worker_restarts": sum(who.startswith("worker") for who in failed),
            "server_restarts": failed.count(SERVER),
        }
        folder.write_summary(summary)
        self.finished = Run(folder.path, summary)
        if self.draw:
            picture.draw_run(folder.path, f"{self.config.algorithm} on {self.config.env}")

    def _announce(self, path: Path, steps: int) -> None:
        config = self.config
        if config.ignore_keys:
            self.console.say(f"The agent does not see the observation's {', '.join(config.ignore_keys)}.")
        if missing := unrecorded(config):
            self.console.say(f"{', '.join(missing)} has no import path: give it again to `evaluate` and `resume`.")
        if not has_path(config.encoder):
            self.console.say(f"{config.encoder} has no import path: give it again to `load` and `resume`, as encoder=.")
        if self.request.earlier:
            self.console.say(f"Going on from step {steps:,}.")
        self.console.begin(config, path)

    def _sum_up(self) -> None:
        if self.finished:
            path, summary = self.finished
            self.console.sum_up(summary, path, bottleneck(self.config, summary, self.request.known))

    @contextlib.contextmanager
    def _full_disk_explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not self.folder:
                raise
            path = self.folder.path
            raise RunError(
                f"The disk that holds {path} is full ({error.strerror}). The checkpoints from before are whole: "
                f"make room, and go on from the newest with: distac resume {quoted(path)}"
            ) from None
