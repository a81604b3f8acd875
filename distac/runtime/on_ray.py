"""The Ray runtime: one actor for the server, one for each worker, and one for evaluation if that is asked for."""

import pickle
from collections.abc import Callable, Mapping
from typing import Any

import ray

from distac.config import Config
from distac.envs.interface import Spaces
from distac.errors import DistacError, InputError
from distac.runtime.crew import CLOSING_SECONDS, Crew
from distac.runtime.evaluator_handle import EvaluatorHandle
from distac.runtime.interface import POLL_SECONDS, Score
from distac.runtime.lobby import Lobby
from distac.runtime.ray_start import Connection
from distac.runtime.remote import await_all, end
from distac.runtime.server_handle import ServerHandle
from distac.runtime.sweep import Trace
from distac.runtime.workspace import Workspace, pickle_for_actors
from distac.training.messages import Job, Report, Snapshot, State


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
        self._server_traces: list[Trace] = []  # a lost one's folder stays to the end, as workers may still write there
        self._calls_sent, self._begun = 0, False
        self._lobby = Lobby(config, connection, self._crew, say)
        self._evaluator = EvaluatorHandle(self._pickled, self._workspace, self._crew.needs)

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
        self._server_traces.append(self._server.ask("ready", self._workspace))
        without_replay = pickle.dumps(state and state._replace(replay=()))
        self._place = self._server.ask("start", self._workspace, self._crew.job, without_replay)
        for segment in state.replay if state else ():
            self._server.ask("restore_replay", segment)
        self._calls_sent = 0

    def poll(self) -> Report:
        if unsent := self._calls[self._calls_sent :]:
            self._server.ask("call_envs", unsent)
            self._calls_sent = len(self._calls)
        self._begun = self._begun or self._lobby.may_begin()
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
        self._evaluator.begin(self._server.actor, self._crew.job, snapshot)

    def score(self, wait_seconds: float) -> Score | None:
        return self._evaluator.score(wait_seconds)

    def placement(self) -> dict[str, int]:
        nodes = [seat.trace.node for seat in self._crew.seats if seat.trace]
        by_socket = nodes.count(self._place.node) if self._place.socket else 0
        return {"nodes": len(set(nodes)), "socket": by_socket, "ray": len(nodes) - by_socket}

    def stop(self) -> None:
        self._server.ask("stop")

    def close(self) -> None:
        try:
            self._server.actor.stop.remote()
            self._crew.close(self._evaluator.left_to_close())
        finally:
            ray.kill(self._server.actor)  # first, or Ray would start it again
            await_all(end((self._server.actor, trace) for trace in self._server_traces), CLOSING_SECONDS)

    def _advance(self) -> None:
        self._server.collect_mail()
        self._crew.advance(POLL_SECONDS)
        if not self._connection.own:
            self._lobby.mind_the_unplaced()

    def _move_server_to_gpu(self) -> None:
        """The server starts before the spaces, and so the device, are known; Ray reserves GPUs only at the start."""
        if self._connection.own and not ray.cluster_resources().get("GPU"):
            raise InputError("--device cuda needs a GPU, and Ray found none on this machine. Use --device cpu.")
        old, self._server = self._server, ServerHandle(self._config, gpu=True)
        self._crew.server = self._server
        for seat in self._crew.seats:
            seat.actor.post_to.remote(self._server.actor)
        old.collect_last_mail()
        ray.kill(old.actor)
