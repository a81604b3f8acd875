"""The driver's dealings with any actor: reading its errors, timing its silence, and ending it."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import ray

from distac.errors import CrashError, DistacError, RunError
from distac.runtime import placement
from distac.runtime.actors import this_node
from distac.runtime.sweep import Trace, sweep


class NodeLost(CrashError):
    """Through no fault of the code that ran there."""


def result_of(reference: Any, who: str) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error, ray.exceptions.RayActorError) or not isinstance(error.cause, DistacError):
            raise RunError(f"{who} failed.\n{error}") from None
        raise error.cause from None
    except ray.exceptions.OutOfMemoryError as error:
        raise CrashError(f"{who}'s process was ended for lack of memory.") from error
    except ray.exceptions.RayError as error:
        if getattr(error, "actor_init_failed", False):
            raise RunError(f"{who} could not start. Is the same distac installed on every node?\n{error}") from None
        if getattr(error, "preempted", False) or "node has died" in str(error) or "node was terminated" in str(error):
            raise NodeLost(f"{who}'s node was lost.") from error
        raise CrashError(f"{who}'s process died. If native code crashed, --local shows where.") from error


def is_ready(reference: Any, wait_seconds: float = 0) -> bool:
    return bool(ray.wait([reference], timeout=wait_seconds)[0])


def await_all(references: list[Any], wait_seconds: float) -> list[Any]:
    """Returns those that are ready by then."""
    return ray.wait(references, num_returns=len(references), timeout=wait_seconds)[0] if references else []


def end(actors: Iterable[tuple[Any, Trace | None]]) -> list[Any]:
    """End actors and what they started. Returns references that are ready when other nodes have done their part."""
    actors, by_node = list(actors), defaultdict[str, list[Trace]](list)
    for _, trace in actors:
        if trace:
            by_node[trace.node].append(trace)
    if here := by_node.pop(this_node(), None):
        sweep(here)
    for actor, _ in actors:
        ray.kill(actor)
    return [placement.remote(sweep, {}, node, max_retries=0).remote(traces) for node, traces in by_node.items()]


class Stopwatch:
    """Counts only the time in which the driver was looking, so that a suspended job or a long callback is no hang."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._seconds, self._looked = 0.0, time.monotonic()

    def read(self) -> float:
        before, self._looked = self._looked, time.monotonic()
        self._seconds += min(self._looked - before, 1.0)
        return self._seconds
