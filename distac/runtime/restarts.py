"""When a failed worker is replaced, and when its failures end the run."""

from collections import Counter
from typing import NamedTuple

from distac.errors import RunError

MOST_IN_A_ROW = 3
_FIRST_PAUSE_SECONDS = 0.5


class Restart(NamedTuple):
    worker: int
    incarnation: int  # of the replacement; the first worker of each number is 0
    pause_seconds: float
    cause: str  # with the traceback, if there is one


class Restarts:
    def __init__(self) -> None:
        self.history: list[Restart] = []
        self._in_a_row: Counter[int] = Counter()

    def plan(self, worker: int, cause: str, contributed: bool) -> Restart:
        """Failures are in a row while no replacement gets as far as sending a contribution."""
        failures = self._in_a_row[worker] = 1 if contributed else self._in_a_row[worker] + 1
        if failures >= MOST_IN_A_ROW:
            raise RunError(f"The run ends after {failures} failures in a row. {cause}")
        incarnation = 1 + sum(restart.worker == worker for restart in self.history)
        self.history.append(Restart(worker, incarnation, _FIRST_PAUSE_SECONDS * (2 ** (failures - 1) - 1), cause))
        return self.history[-1]
