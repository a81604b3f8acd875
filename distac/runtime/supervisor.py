"""The driver's loop while a run trains: the logs, the callback, checkpoints, and bringing back a lost server."""

import threading
import time
from collections.abc import Mapping
from typing import Any

from distac.errors import ServerLost
from distac.runs.checkpoints import Checkpoint
from distac.runs.folder import FAILURES, SERVER, RunFolder
from distac.runtime.callback import Callback, Progress
from distac.runtime.console import Console
from distac.runtime.evaluations import Evaluations
from distac.runtime.interface import POLL_SECONDS, Runtime
from distac.runtime.restarts import Failure, Streak
from distac.training.ledger import Ledger
from distac.training.messages import Job, Report

_PROOF_SECONDS = 1.0  # a new server is saved this soon, which is what shows that its failures are not in a row


class Supervisor:
    def __init__(
        self,
        job: Job,
        runtime: Runtime,
        folder: RunFolder,
        console: Console,
        progress: Progress,
        callback: Callback | None,
        interrupted: threading.Event,
    ) -> None:
        self.job, self.config, self.runtime, self.folder, self.console = job, job.config, runtime, folder, console
        self.progress, self.callback, self.interrupted = progress, callback, interrupted
        self.evaluations = Evaluations(job.config, runtime, folder, self._record_failure)
        self.first_update: float | None = None  # since the epoch
        self.server_up, self._streak = True, Streak()

    def go_on_from(self, checkpoint: Checkpoint | None) -> None:
        """Set the logs and the totals back to a checkpoint, or to the start."""
        self.folder.rewind(self.config, checkpoint)
        counters: Mapping[str, Any] = checkpoint.state.counters if checkpoint else {}
        self.report = Ledger(self.config, counters.get("ledger")).report(counters.get("gradient_steps", 0))
        self._saved_steps = self._restored_steps = self.report.totals["steps"]
        self._save_at = time.monotonic() + self.config.checkpoint_every
        self.evaluations.go_on_from(self._saved_steps)

    def watch(self) -> str:
        """Returns why the run ends, once it is saved."""
        while True:
            try:
                if not self.server_up:
                    self._restart_server()
                outcome = self._train()
                self.runtime.stop()
                self._evaluate_last()
                self.save()
                return outcome
            except ServerLost as lost:
                self.server_up = False
                pause = self._streak.add(str(lost), self._saved_steps > self._restored_steps)
                self._record_failure(Failure(SERVER, str(lost)))
                if self.interrupted.wait(pause):
                    self.go_on_from(self.folder.newest(self.console.say))
                    return "interrupted"

    def save(self) -> None:
        """Begin to write a checkpoint, and call back for the rows that came with it."""
        self.folder.finish_saving()
        report, state = self.runtime.checkpoint(self.folder.checkpoints.counters)
        self._take(report)
        self.folder.save(state, {"incarnation": self.runtime.incarnation, "calls": list(self.progress.calls)})
        self._saved_steps, self._save_at = report.totals["steps"], time.monotonic() + self.config.checkpoint_every
        self._call_back(report)

    def note_failures(self) -> None:
        while self.runtime.failures:
            self._record_failure(self.runtime.failures.pop(0))

    def _train(self) -> str:
        while not self.interrupted.is_set():
            self._call_back(self._take(self.runtime.poll()))
            self.note_failures()
            self.console.show(self.report)
            if self.report.stopped or self.report.spent >= 1:
                return "solved" if self.report.totals["solved"] else "finished"
            if self.progress.stopped:
                return "stopped"
            self._evaluate()
            steps = self.report.totals["steps"]
            if not self.folder.saving and time.monotonic() >= self._save_at and steps > self._saved_steps:
                self.save()
        return "interrupted"

    def _restart_server(self) -> None:
        checkpoint = self.folder.newest(self.console.say)
        self.go_on_from(checkpoint)
        self.runtime.start(self.job, checkpoint.state if checkpoint else None)
        self.server_up = True
        self._save_at = time.monotonic() + min(_PROOF_SECONDS, self.config.checkpoint_every)
        self.console.say(f"The server goes on from step {self._restored_steps:,}.")

    def _evaluate(self, final: bool = False) -> None:
        if self.evaluations.collect() and self.evaluations.due(self.report.totals["steps"], final):
            report, snapshot = self.runtime.snapshot()
            self._call_back(self._take(report))
            self.evaluations.begin(report, snapshot)
            self.evaluations.collect()

    def _evaluate_last(self) -> None:
        """Let the one under way end, then score the final agent. The agent is saved first, as this may take long."""
        if not self.config.eval_every or self.interrupted.is_set():
            return
        self.save()
        for last in (False, True):
            if last:
                self._evaluate(final=True)
            deadline = time.monotonic() + self.config.worker_timeout
            while not self.interrupted.is_set() and not self.evaluations.collect(POLL_SECONDS):
                if time.monotonic() > deadline:
                    self.console.say(f"Gave up on the last evaluation after {self.config.worker_timeout:g} s.")
                    return

    def _take(self, report: Report) -> Report:
        if self.first_update is None and report.age is not None:
            self.first_update = time.time() - report.age
        self.report = report
        self.folder.logs.add(report)
        return report

    def _call_back(self, report: Report) -> None:
        for row in report.rows:
            if self.callback and not self.progress.stopped:
                self.progress.metrics = row
                self.callback(self.progress)

    def _record_failure(self, failure: Failure) -> None:
        who, cause = failure
        self.folder.add_failure(self.report.totals["steps"], self.report.totals["seconds"], who, cause)
        name = who if who.startswith("worker") else f"the {who}"
        self.console.say(f"Replacing {name} (see {FAILURES}): {cause.splitlines()[-1]}")
