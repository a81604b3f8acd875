"""`--eval-every`: scoring the agent beside the training, and keeping the best one."""

from collections.abc import Callable

from distac.config import Config
from distac.errors import CrashError
from distac.runs.files import read_record, write_tensors
from distac.runs.folder import RunFolder
from distac.runs.saved import BEST, tensors_of
from distac.runtime.interface import Runtime
from distac.runtime.restarts import Failure, Streak
from distac.training.messages import Report, Snapshot


class Evaluations:
    """One at a time. If they are slower than the training, those that fall due meanwhile are left out."""

    def __init__(self, config: Config, runtime: Runtime, folder: RunFolder, fail: Callable[[Failure], None]) -> None:
        self._every, self._runtime, self._folder, self._fail = config.eval_every, runtime, folder, fail
        self.best: dict[str, float] | None = read_record(folder.path / BEST)
        self._streak, self._scored = Streak(), False
        self.go_on_from(0)

    def go_on_from(self, steps: int) -> None:
        self._last_steps = steps
        self._under_way: tuple[Report, Snapshot] | None = None

    def due(self, steps: int, final: bool = False) -> bool:
        if not self._every or self._under_way:
            return False
        return steps > self._last_steps if final else steps // self._every > self._last_steps // self._every

    def begin(self, report: Report, snapshot: Snapshot) -> None:
        self._last_steps, self._under_way = report.totals["steps"], (report, snapshot)
        self._runtime.evaluate(snapshot)

    def collect(self, wait_seconds: float = 0) -> bool:
        """Record the result if it has come. Returns whether none is awaited any more."""
        if not self._under_way:
            return True
        report, snapshot = self._under_way
        try:
            if (score := self._runtime.score(wait_seconds)) is None:
                return False
        except CrashError as crash:
            self._streak.add(str(crash), self._scored)
            self._fail(Failure("evaluator", str(crash)))
            self._under_way, self._scored = None, False
            return True
        self._under_way, self._scored = None, True
        self._folder.logs.add_evaluation(report.totals["steps"], report.totals["seconds"], *score)
        if not self.best or score.mean >= self.best["return"]:
            self.best = {"steps": report.totals["steps"], "return": score.mean}
            write_tensors(self._folder.path / BEST, tensors_of(snapshot), self.best)
        return True
