"""The Ray runtime: one actor for the server, and one for each worker."""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import ray

from distac.config import Config
from distac.envs.interface import Spaces
from distac.errors import CrashError, DistacError, InputError, RunError
from distac.runtime import actors
from distac.runtime.interface import POLL_SECONDS, common_spaces
from distac.runtime.ray_start import Connection
from distac.runtime.restarts import Restarts
from distac.runtime.workspace import Workspace, pickle_for_actors
from distac.training.messages import Job, Report, Snapshot

PLACEMENT_SECONDS = 300  # on someone else's Ray, where an actor that no node can hold would wait for ever
CLOSING_SECONDS = 10
_PATIENCE_SECONDS = 10  # before saying what the run waits for


class RayRuntime:
    def __init__(self, pickled: bytes, config: Config, connection: Connection, say: Callable[[str], None]) -> None:
        self._pickled, self._own, self._say = pickled, connection.own, say
        self._workspace = ray.put(Workspace.of_driver(connection))
        self._server = self._new_server(gpus=0)
        self._worker_class: Any = ray.remote(num_cpus=1, enable_task_events=False)(actors.Worker)  # type: ignore[call-overload]
        self._workers = [self._worker_class.remote(number, 0, self._workspace) for number in range(config.workers)]
        self.restarts = Restarts()
        self._runs: list[Any] = []
        self._unread: list[Report] = []  # the report that came with the news of a failure

    def open_envs(self) -> Spaces:
        self._await_places([worker.ready.remote() for worker in self._workers], "CPU")
        for worker in self._workers:
            worker.watch.remote(self._server)
        found = self._gather([worker.open_envs.remote(self._pickled) for worker in self._workers])
        return common_spaces([dataclasses.replace(Spaces.of(*each), masked=masked) for *each, masked in found])

    def has_gpu(self) -> bool:
        return ray.available_resources().get("GPU", 0) >= 1 and bool(self._get(self._server.has_cuda.remote()))

    def start(self, job: Job) -> None:
        if job.config.device == "cuda":
            self._move_server_to_gpu()
        self._job = ray.put(pickle_for_actors(job))
        self._place = self._server.start.remote(self._job)
        self._gather([self._place, *(worker.prepare.remote(self._job, self._place) for worker in self._workers)])

    def poll(self) -> Report:
        if not self._runs:
            replies = self._get(self._server.join.remote(list(range(len(self._workers))), 0))
            self._runs = [worker.run.remote(reply) for worker, reply in zip(self._workers, replies, strict=True)]
        for ended in ray.wait(self._runs, timeout=POLL_SECONDS)[0]:
            try:
                self._get(ended)
            except CrashError as crash:
                self._replace(self._runs.index(ended), str(crash))
        report, failure = self._news()
        assert report is not None
        if failure:
            self._unread.append(report)
            raise failure
        return report

    def call_envs(self, call: bytes) -> None:
        self._get(self._server.call_envs.remote(call))

    def snapshot(self) -> Snapshot:
        snapshot: Snapshot = self._get(self._server.snapshot.remote())
        return snapshot

    def stop(self) -> Report:
        self._get(self._server.stop.remote())
        report, _ = self._news()
        assert report is not None
        for earlier in self._unread:
            report = report._replace(rows=earlier.rows + report.rows, episodes=earlier.episodes + report.episodes)
        return report

    def close(self) -> None:
        try:
            self._server.stop.remote()
            self._close_envs(self._workers)
        finally:
            if not self._own:  # on distac's own Ray the head ends them, together with any process that they started
                for actor in (self._server, *self._workers):
                    ray.kill(actor)

    def _replace(self, number: int, cause: str) -> None:
        contributed = self._get(self._server.leave.remote(number))  # which raises if it was the server that died
        restart = self.restarts.plan(number, cause, contributed)
        self._close_envs([self._workers[number]])  # first, as the new copies may need their ports or licences
        ray.kill(self._workers[number])
        worker = self._workers[number] = self._worker_class.remote(number, restart.incarnation, self._workspace)
        worker.watch.remote(self._server)
        self._runs[number] = worker.take_over.remote(restart.pause_seconds, self._pickled, self._job, self._place)

    def _close_envs(self, workers: list[Any]) -> None:
        closing = [worker.close.remote() for worker in workers]
        closed, _ = ray.wait(closing, num_returns=len(closing), timeout=CLOSING_SECONDS)
        with contextlib.suppress(ray.exceptions.RayError):
            _show(ray.get(self._server.printed.remote(), timeout=CLOSING_SECONDS))
        for reference in closed:
            try:
                _show(ray.get(reference))
            except ray.exceptions.RayTaskError as error:
                print(error.cause, file=sys.stderr)
            except ray.exceptions.RayError:
                pass  # its death has been reported

    def _new_server(self, gpus: int) -> Any:
        # No CPU is reserved, as the server works while workers wait. Every worker may have two calls waiting on it.
        options = {"num_cpus": 0, "num_gpus": gpus, "max_concurrency": 2**16, "enable_task_events": False}
        server: Any = ray.remote(**options)(actors.ParameterServer)  # type: ignore[call-overload]
        return server.remote(self._workspace)

    def _move_server_to_gpu(self) -> None:
        """The server starts before the spaces, and so the device, are known; Ray reserves GPUs only at the start."""
        if self._own and not ray.cluster_resources().get("GPU"):
            raise InputError("--device cuda needs a GPU, and Ray found none on this machine. Use --device cpu.")
        old, self._server = self._server, self._new_server(gpus=1)
        self._await_places([self._server.has_cuda.remote()], "GPU")
        self._get([worker.watch.remote(self._server) for worker in self._workers])
        _show(self._get(old.printed.remote()))
        ray.kill(old)

    def _await_places(self, references: list[Any], resource: str) -> None:
        began, said = time.monotonic(), False
        while waiting := ray.wait(references, num_returns=len(references), timeout=POLL_SECONDS)[1]:
            waited = time.monotonic() - began
            if self._own or waited < min(_PATIENCE_SECONDS, PLACEMENT_SECONDS):
                continue
            need = (
                f"{len(waiting)} more {resource}s; the cluster has {ray.cluster_resources().get(resource, 0):g} in all"
            )
            if waited >= PLACEMENT_SECONDS:
                raise RunError(f"After {PLACEMENT_SECONDS} s the run still needs {need}. Ask for less, or add nodes.")
            if not said:
                self._say(f"Waiting up to {PLACEMENT_SECONDS} s for {need}.")
                said = True
        self._get(references)

    def _gather(self, references: list[Any]) -> list[Any]:
        """Wait for them all, showing what the environments print meanwhile, but raise the first failure at once."""
        waiting = references
        while waiting:
            done, waiting = ray.wait(waiting, num_returns=len(waiting), timeout=POLL_SECONDS)
            self._get(done)
            if waiting:
                _show(self._get(self._server.printed.remote()))
        return list(self._get(references))

    def _news(self) -> tuple[Report | None, DistacError | None]:
        report, printed, failure = self._get(self._server.news.remote())
        _show(printed)
        return report, failure

    @staticmethod
    def _get(references: Any) -> Any:
        with _as_distac_errors():
            return ray.get(references)


@contextlib.contextmanager
def _as_distac_errors() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, DistacError) else RunError(str(error)) from None
    except ray.exceptions.RayError as error:
        role = "The parameter server" if "ParameterServer" in str(error) else "A worker"
        cause = "was ended for lack of memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else "died"
        raise CrashError(f"{role}'s process {cause}. If native code crashed, --local shows where.") from error


def _show(printed: actors.Printed) -> None:
    for stream, text in printed:
        print(text, end="", file=getattr(sys, stream), flush=True)
