"""The Ray runtime: one actor for the server, one for each worker, and one for evaluation if that is asked for."""

import contextlib
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import ray

from distac.config import Config
from distac.envs.interface import Spaces
from distac.errors import CrashError, DistacError, InputError, RunError
from distac.runtime import actors, placement
from distac.runtime.crew import Crew, Phase
from distac.runtime.interface import POLL_SECONDS, Score
from distac.runtime.ray_start import Connection
from distac.runtime.remote import Stopwatch, end, is_ready, result_of
from distac.runtime.server_handle import ServerHandle
from distac.runtime.sweep import Trace
from distac.runtime.workspace import Workspace, pickle_for_actors
from distac.training.messages import Job, Report, Snapshot, State

_PATIENCE_SECONDS = 10  # on a cluster: before starting without the other workers, or saying what they wait for
_STARTING_SECONDS = 60  # a worker that has room may only be slow to start, whatever --wait-timeout is


class RayRuntime:
    def __init__(
        self, pickled: bytes, config: Config, connection: Connection, incarnation: int, say: Callable[[str], None]
    ) -> None:
        self._config, self._connection, self._say = config, connection, say
        if connection.own and not ray.cluster_resources().get("GPU") and "GPU" in config.worker_resources:
            raise InputError("--worker-resources asks for a GPU, and Ray found none on this machine.")
        self._pickled, self._workspace = ray.put(pickled), ray.put(Workspace.of_driver(connection))
        self._server = ServerHandle(config)
        self._crew = Crew(config, self._pickled, self._workspace, connection.own, self._server, incarnation)
        self.failures = self._crew.failures
        self._calls: list[bytes] = []
        self._sockets: list[str] = []
        self._calls_sent, self._begun, self._said_unplaced = 0, False, False
        self._since_ready, self._since_all_placed, self._since_any_placed = Stopwatch(), Stopwatch(), Stopwatch()
        self._evaluator: Any = None

    @property
    def incarnation(self) -> int:
        return self._crew.incarnation

    def open_envs(self) -> Spaces:
        while self._crew.spaces is None:
            self._advance()
        return self._crew.spaces

    def has_gpu(self) -> bool:
        return ray.available_resources().get("GPU", 0) >= 1 and bool(self._server.ask("has_cuda"))

    def start(self, job: Job, state: State | None) -> None:
        if not self._crew.job:
            if job.config.device == "cuda":
                self._move_server_to_gpu()
            self._crew.job = ray.put(pickle_for_actors(job))
            self._crew.advance(0)  # so that the workers build their networks meanwhile
        self._server.await_blank(self._say)
        without_replay = pickle.dumps(state and state._replace(replay=()))
        self._place = self._server.ask("start", self._workspace, self._crew.job, without_replay)
        self._sockets += filter(None, [self._place.socket])
        for segment in state.replay if state else ():
            self._server.ask("restore_replay", segment)
        self._calls_sent = 0

    def poll(self) -> Report:
        if unsent := self._calls[self._calls_sent :]:
            self._server.ask("call_envs", unsent)
            self._calls_sent = len(self._calls)
        self._begun = self._begun or self._may_begin()
        if self._begun:
            self._crew.set_running(self._place)
        self._advance()
        report: Report | DistacError = self._server.ask("report")
        if isinstance(report, DistacError):
            raise report
        if not report.stopped:
            self._crew.replace_done()
        return report

    def call_envs(self, call: bytes) -> None:
        self._calls.append(call)

    def snapshot(self) -> tuple[Report, Snapshot]:
        report, snapshot = self._server.ask("snapshot")
        return report, snapshot

    def checkpoint(self, previous: Mapping[str, Any]) -> tuple[Report, State]:
        report, state = self._server.ask("checkpoint", previous)
        return report, state

    def evaluate(self, snapshot: Snapshot) -> None:
        """The evaluator reserves what a worker does but for CPUs, which the workers may have taken to the last."""
        if not self._evaluator:
            kind = placement.remote(actors.Evaluator, self._crew.needs | {"CPU": 0})
            self._evaluator = kind.remote(self._workspace, self._server.actor)
            self._evaluator_ready = self._evaluator.ready.remote()
        self._scoring = self._evaluator.score.remote(self._pickled, self._crew.job, pickle.dumps(snapshot))

    def score(self, wait_seconds: float) -> Score | None:
        if not is_ready(self._scoring, wait_seconds):
            return None
        try:
            score: Score = result_of(self._scoring, "The evaluator")
        except CrashError:
            end(self._evaluators())
            self._evaluator = None
            raise
        return score

    def placement(self) -> dict[str, int]:
        nodes = [seat.trace.node for seat in self._crew.seats if seat.trace]
        by_socket = nodes.count(self._place.node) if self._place.socket else 0
        return {"nodes": len(set(nodes)), "socket": by_socket, "ray": len(nodes) - by_socket}

    def stop(self) -> None:
        self._server.ask("stop")

    def close(self) -> None:
        try:
            self._server.actor.stop.remote()
            if self._evaluator and not is_ready(self._scoring):
                end(self._evaluators())
                self._evaluator = None
            self._crew.close(self._evaluators())
            if self._sockets:
                is_ready(self._server.actor.remove_folders.remote(self._sockets), _PATIENCE_SECONDS)
        finally:
            ray.kill(self._server.actor)

    def _advance(self) -> None:
        self._server.collect_mail()
        self._crew.advance(POLL_SECONDS)
        if not self._connection.own:
            self._mind_the_unplaced()

    def _may_begin(self) -> bool:
        ready, workers = len(self._crew.seats_in(Phase.READY)), self._config.workers
        if not ready:
            self._since_ready.restart()
        if not ready or ready == workers or self._connection.own or self._connection.whole_crew:
            return ready == workers
        return ready >= placement.room_for(self._crew.needs) or self._since_ready.read() > _PATIENCE_SECONDS

    def _mind_the_unplaced(self) -> None:
        unplaced, workers, limit = self._crew.unplaced, self._config.workers, self._config.wait_timeout
        if not unplaced:
            self._since_all_placed.restart()
            if self._said_unplaced:
                self._say(f"All {workers} workers have a place.")
            self._said_unplaced = False
        if unplaced < (1 if self._connection.whole_crew else workers):
            self._since_any_placed.restart()
        needs, waited = self._crew.needs, self._since_all_placed.read()
        if unplaced and not self._said_unplaced and waited > 1:
            room = placement.room_for(needs)
            if room < workers or waited > 3 * _PATIENCE_SECONDS:
                lacking = workers - room if room < workers else unplaced
                meanwhile = "The others train meanwhile" if lacking < workers else f"Giving up after {limit:g} s"
                self._say(
                    f"Waiting for room for {lacking} of {workers} workers, which each need "
                    f"{placement.shortfall(needs)}. {meanwhile}."
                )
                self._said_unplaced = True
        stuck = self._since_any_placed.read()
        if stuck > limit and (stuck > _STARTING_SECONDS or placement.room_for(needs) <= workers - unplaced):
            raise RunError(
                f"After {stuck:.0f} s (--wait-timeout) there is no room for {unplaced} of {workers} workers, which "
                f"each need {placement.shortfall(needs)}. Ask for less, or add nodes."
            )

    def _move_server_to_gpu(self) -> None:
        """The server starts before the spaces, and so the device, are known; Ray reserves GPUs only at the start."""
        if self._connection.own and not ray.cluster_resources().get("GPU"):
            raise InputError("--device cuda needs a GPU, and Ray found none on this machine. Use --device cpu.")
        old, self._server = self._server, ServerHandle(self._config, gpu=True)
        self._crew.server = self._server
        for seat in self._crew.seats:
            seat.actor.post_to.remote(self._server.actor)
        for _ in range(2):
            old.collect_mail(1)
        ray.kill(old.actor)

    def _evaluators(self) -> list[tuple[Any, Trace | None]]:
        if not self._evaluator:
            return []
        with contextlib.suppress(DistacError):
            if is_ready(self._evaluator_ready):
                return [(self._evaluator, result_of(self._evaluator_ready, "The evaluator"))]
        return [(self._evaluator, None)]
