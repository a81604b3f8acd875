"""The driver's end of the evaluator's actor, which starts when it is first needed and again after a crash."""

import contextlib
import pickle
from typing import Any

from distac.errors import CrashError, DistacError
from distac.runtime import actors, placement
from distac.runtime.interface import Score
from distac.runtime.remote import end, is_ready, result_of
from distac.runtime.sweep import Trace
from distac.training.messages import Snapshot

_WHO = "The evaluator"


class EvaluatorHandle:
    def __init__(self, pickled: Any, workspace: Any, needs: dict[str, float]) -> None:
        """It reserves what a worker `needs` but for CPUs, which the workers may have taken to the last."""
        self._pickled, self._workspace, self._needs = pickled, workspace, needs | {"CPU": 0}
        self._actor: Any = None

    def begin(self, server: Any, job: Any, snapshot: Snapshot) -> None:
        if not self._actor:
            self._actor = placement.remote(actors.Evaluator, self._needs).remote(self._workspace, server)
            self._ready = self._actor.ready.remote()
        self._scoring = self._actor.score.remote(self._pickled, job, pickle.dumps(snapshot))

    def score(self, wait_seconds: float) -> Score | None:
        if not is_ready(self._scoring, wait_seconds):
            return None
        try:
            score: Score = result_of(self._scoring, _WHO)
        except CrashError:
            self._end()
            raise
        return score

    def left_to_close(self) -> list[tuple[Any, Trace | None]]:
        """The actor, if it is idle. One that is still playing would not answer, and is ended here."""
        if self._actor and not is_ready(self._scoring):
            self._end()
        return [self._traced()] if self._actor else []

    def _end(self) -> None:
        end([self._traced()])
        self._actor = None

    def _traced(self) -> tuple[Any, Trace | None]:
        with contextlib.suppress(DistacError):
            if is_ready(self._ready):
                return self._actor, result_of(self._ready, _WHO)
        return self._actor, None
