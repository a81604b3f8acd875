"""What the driver needs of a runtime."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import Protocol

from distac.envs.interface import Spaces
from distac.errors import CrashError, DistacError, RunError
from distac.runtime.restarts import Restarts
from distac.runtime.signals import Terminated
from distac.training.messages import Job, Report, Snapshot

POLL_SECONDS = 0.2


class Runtime(Protocol):
    restarts: Restarts

    def open_envs(self) -> Spaces:
        """Have every worker make its copies, and return their spaces."""

    def has_gpu(self) -> bool: ...

    def start(self, job: Job) -> None:
        """Build the networks. Training begins at the first `poll`."""

    def poll(self) -> Report:
        """Let the run go on for a moment. Raises if the server has failed, or a worker past replacing."""

    def call_envs(self, call: bytes) -> None: ...

    def snapshot(self) -> Snapshot: ...

    def stop(self) -> Report:
        """End the training, and return the last report. This works after a worker has failed too."""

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


def common_spaces(each: list[Spaces]) -> Spaces:
    for worker, spaces in enumerate(each):
        if not each[0].fit(spaces) or spaces.masked != each[0].masked:
            raise RunError(f"Worker 0 has {each[0]}, but worker {worker} has {spaces}, or only one has masks.")
    return each[0]
