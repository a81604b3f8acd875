"""The Ray actors. Each wraps the plain class of the same name, which is what Ray's process list shows.

The driver imports this file too, so torch is imported only inside the actors. The user's classes arrive pickled, and
are opened once the workspace that they import from is in place.
"""

import asyncio
import os
import pickle
import socket
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import ray

from distac.envs.backends import THREADED, open_envs
from distac.envs.interface import Envs, Spaces
from distac.envs.spaces import from_json, to_json
from distac.errors import DistacError, ServerLost
from distac.machine import keep_to_own_core, wake_without_interrupting
from distac.runtime.courier import Courier, Mail
from distac.runtime.hub import Hub
from distac.runtime.interface import Score, reported_as
from distac.runtime.links import RayLink, SocketLink
from distac.runtime.ray_start import private_folder
from distac.runtime.sweep import Trace, leave_trace
from distac.runtime.workspace import Workspace
from distac.training.messages import Report, Snapshot, State
from distac.training.roster import Member

T = TypeVar("T")


class Place(NamedTuple):
    node: str
    socket: str | None


def _prepare(workspace: Workspace, threads: int = 1) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    import distac.runtime.preload  # noqa: F401
    from distac.nets.threads import use_threads

    use_threads(threads)
    workspace.enter()


def _trace(workspace: Workspace) -> Trace:
    return leave_trace(this_node(), private_folder(workspace.connection.scratch))


def this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


class ParameterServer:
    """If its process dies, Ray starts another under the same handle. That one is blank until the driver's `start`."""

    def __init__(self) -> None:
        import distac.runtime.preload  # noqa: F401  # now, while the workers make their environments

        self._hub: Hub | None = None
        self._mail = Mail([], {})
        self._stopped = asyncio.Event()

    @property
    def hub(self) -> Hub:
        if self._hub is None:
            raise ServerLost("The parameter server's process died.")
        return self._hub

    async def blank(self) -> bool:
        return self._hub is None

    async def has_cuda(self) -> bool:
        import torch

        return bool(torch.backends.cuda.is_built())

    async def ready(self, workspace: Workspace) -> Trace:
        self._trace = _trace(workspace)
        return self._trace

    async def start(self, workspace: Workspace, pickled_job: bytes, pickled_state: bytes) -> Place:
        from distac.nets.threads import use_torch_threads
        from distac.training import server

        _prepare(workspace)
        workspace.unpack(folder := self._trace.folder)
        with reported_as("Building the networks"):
            job = pickle.loads(pickled_job)
            sockets = job.config.link == "auto" and hasattr(socket, "AF_UNIX")
            self._hub = Hub(server.ParameterServer(job, pickle.loads(pickled_state)), folder if sockets else None)
        await self._in_turn(lambda: use_torch_threads(job.config.server_threads))
        return Place(this_node(), self._hub.path)

    async def restore_replay(self, segment: Any) -> None:
        await self._in_turn(lambda: self.hub.server.learner.restore_replay(segment))

    async def join(self, members: Mapping[int, Member]) -> None:
        await self._in_turn(lambda: self.hub.join(members))

    async def greet(self, worker: int, incarnation: int) -> bytes:
        return await self._in_turn(lambda: self.hub.greet(worker, incarnation))

    async def leave(self, worker: int) -> bool:
        return await self._in_turn(lambda: self.hub.leave(worker))

    async def exchange(self, message: bytes) -> Any:
        return await asyncio.wrap_future(self.hub.exchange(message))

    async def report(self) -> Report | DistacError:
        return await self._in_turn(lambda: self.hub.failure or self.hub.server.report())

    async def snapshot(self) -> tuple[Report, Snapshot]:
        return await self._in_turn(self.hub.server.snapshot)

    async def checkpoint(self, previous: Mapping[str, Any]) -> tuple[Report, State]:
        return await self._in_turn(lambda: self.hub.server.checkpoint(previous))

    async def call_envs(self, calls: list[bytes]) -> None:
        await self._in_turn(lambda: self.hub.server.calls.extend(calls))

    async def stop(self) -> None:
        self._stopped.set()
        if self._hub:
            await self._in_turn(self._hub.stop)

    async def stopped(self) -> None:
        await self._stopped.wait()

    async def post(self, mail: Mail) -> None:
        self._mail.printed.extend(mail.printed)
        self._mail.beats.update(mail.beats)

    async def mail(self) -> Mail:
        """What has been posted for the driver. This answers even while the server's thread is busy."""
        mail, self._mail = self._mail, Mail([], {})
        return mail

    async def _in_turn(self, function: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.hub.call(function))


class _Simulating:
    """An actor that runs the user's environment: in the main thread, as some simulators need."""

    def __init__(self, courier: Courier, workspace: Workspace, threads: int) -> None:
        self._courier, self._workspace = courier, workspace
        _prepare(workspace, threads)

    def ready(self) -> Trace:
        """Returns once Ray has found this actor a place."""
        self._trace = _trace(self._workspace)
        return self._trace

    def post_to(self, server: Any) -> None:
        self._courier.server = server

    def close(self) -> Mail:
        """Returns what has not been passed on."""
        return self._courier.close()

    def _open(self, pickled: bytes) -> Any:
        self._workspace.unpack(self._trace.folder)
        return pickle.loads(pickled)


class Worker(_Simulating):
    def __init__(
        self, number: int, incarnation: int, workspace: Workspace, server: Any, threads: int, beat_seconds: float
    ) -> None:
        super().__init__(Courier(server, (number, incarnation), beat_seconds), workspace, threads)
        self._number, self._incarnation, self._role = number, incarnation, f"Worker {number}"
        self._envs: Envs | None = None

    def open_envs(self, pickled: bytes) -> tuple[Any, Any, bool]:
        """Returns the spaces as plain data, since the driver may lack the classes of the environment's own."""
        from distac.training.worker import seed_globals

        pulse = self._courier.pulse
        with reported_as(self._role):
            recipe, config = self._open(pickled)
            seed_globals(config.seed, self._number, self._incarnation)
            # Two threads that take turns then share a cache. Workers that wait for each other must be free to move.
            if self._workspace.connection.own and config.env_backend in THREADED and config.quorum_size == 1:
                keep_to_own_core(self._number, config.workers)
            pulse.stepping = True
            self._envs = open_envs(recipe, config, self._number, self._incarnation, pulse)
            pulse.stepping = pulse.making = False
        pulse.beat()
        spaces: Spaces = self._envs.spaces
        return from_json(to_json(spaces.observations.space)), from_json(to_json(spaces.actions.space)), spaces.masked

    def prepare(self, pickled_job: bytes) -> Member:
        from distac.training import worker

        assert self._envs is not None
        with reported_as(self._role):
            job = pickle.loads(pickled_job)
            self._worker = worker.Worker(self._number, job, self._envs, self._courier.stop, self._incarnation)
        return Member(self._incarnation)

    def run(self, place: Place) -> Member | None:
        """Returns once the run has stopped; or, with how far it had come, on losing touch with the server."""
        by_ray = RayLink(self._courier.server)
        wake_without_interrupting()
        try:
            with reported_as(self._role):
                link = SocketLink(place.socket) if place.socket and place.node == this_node() else by_ray
                self._worker.run(link, by_ray.greet(self._number, self._incarnation))
        except ServerLost:
            return Member(self._incarnation, self._worker.sequence, self._worker.calls_taken)
        return None

    def close(self) -> Mail:
        with reported_as(f"Closing worker {self._number}'s environments"):
            if self._envs:
                self._envs.close()
        return super().close()


class Evaluator(_Simulating):
    def __init__(self, workspace: Workspace, server: Any) -> None:
        super().__init__(Courier(server), workspace, 1)

    def score(self, pickled: bytes, pickled_job: bytes, pickled_snapshot: bytes) -> Score:
        from distac.runs.evaluation import evaluate_in_training

        with reported_as("The evaluator"):
            recipe, _ = self._open(pickled)
            result = evaluate_in_training(pickle.loads(pickled_job), recipe, pickle.loads(pickled_snapshot))
        return Score(result.mean_return, result.interval)
