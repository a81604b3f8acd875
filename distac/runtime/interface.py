"""What the driver needs of a runtime."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from distac.envs.interface import Spaces
from distac.errors import CrashError, DistacError, RunError
from distac.runtime.restarts import Failure
from distac.runtime.signals import Terminated
from distac.training.messages import Job, Report, Snapshot, State

POLL_SECONDS = 0.2

Judge = Callable[[int, float], bool]  # from a trial's stage and its score, whether it goes on
Trial = Callable[[Judge], Any]


class Score(NamedTuple):
    mean: float
    interval: tuple[float, float]


class Runtime(Protocol):
    """From `start` on, any call may raise ServerLost. The driver then calls `start` again."""

    failures: list[Failure]  # of the workers that have been replaced; the driver takes them

    @property
    def incarnation(self) -> int:
        """The highest so far."""

    def open_envs(self) -> Spaces:
        """Have the workers make their copies, and return their spaces."""

    def has_gpu(self) -> bool: ...

    def start(self, job: Job, state: State | None) -> None:
        """Give the server its networks, or a checkpoint's. Training goes on from the next `poll`."""

    def poll(self) -> Report:
        """Let the run go on for a moment. Raises if the server has failed, or a worker past replacing."""

    def call_envs(self, call: bytes) -> None: ...

    def snapshot(self) -> tuple[Report, Snapshot]: ...

    def checkpoint(self, previous: Mapping[str, Any]) -> tuple[Report, State]: ...

    def evaluate(self, snapshot: Snapshot) -> None:
        """Begin to score an agent, in copies of the environment that are not the workers'."""

    def score(self, wait_seconds: float) -> Score | None:
        """The result of that, once there is one."""

    def placement(self) -> dict[str, int]:
        """How many nodes the workers are on, and how many of them use each link."""

    def stop(self) -> None:
        """End the training. This works after a worker has failed too."""

    def close(self) -> None:
        """Close every copy, and end every process that the run started."""


@contextlib.contextmanager
def reported_as(role: str) -> Iterator[None]:
    """Turn an error in the user's code into a message that holds its traceback, as that crosses processes safely."""
    try:
        yield
    except (DistacError, Terminated):
        raise
    except (Exception, SystemExit) as error:
        raise CrashError(f"{role} failed.\n{''.join(traceback.format_exception(error)).rstrip()}") from error


def check_same_spaces(first: Spaces, worker: int, spaces: Spaces) -> None:
    if not first.fit(spaces) or spaces.masked != first.masked:
        raise RunError(f"One worker has {first}, but worker {worker} has {spaces}, or only one has masks.")
