"""When something that failed is started again, and when its failures end the run."""

from typing import NamedTuple

from distac.errors import RunError

MOST_IN_A_ROW = 3
_PAUSE_SECONDS = 0.5


class Failure(NamedTuple):
    who: str  # "worker 3", "server" or "evaluator"
    cause: str  # with the traceback, if there is one


class Streak:
    """Counts the starts in a row that failed with nothing done."""

    def __init__(self) -> None:
        self._failures = 0

    def add(self, cause: str, progressed: bool) -> float:
        """Returns the seconds to pause before the next try."""
        self._failures = 0 if progressed else self._failures + 1
        if self._failures >= MOST_IN_A_ROW:
            raise RunError(f"The run ends after {self._failures} failures in a row. {cause}")
        return _PAUSE_SECONDS * max(0, self._failures - 1)
