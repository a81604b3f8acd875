"""The Ray actors. Each wraps the plain class of the same name, which is what Ray's process list shows.

The driver imports this file too, so torch is imported only inside the actors. The user's classes arrive pickled, and
are opened once the workspace that they import from is in place.
"""

import asyncio
import contextlib
import pickle
import socket
import threading
from typing import Any, NamedTuple

import ray

from distac.envs.backends import open_envs
from distac.envs.interface import Envs, Spaces
from distac.envs.spaces import from_json, to_json
from distac.errors import DistacError
from distac.runtime.hub import Hub
from distac.runtime.interface import POLL_SECONDS, reported_as
from distac.runtime.links import RayLink, SocketLink, encode
from distac.runtime.output import Capture
from distac.runtime.workspace import Workspace
from distac.training.messages import Report, Snapshot

Printed = list[tuple[str, str]]  # the stream's name, and the text


class News(NamedTuple):
    report: Report | None
    printed: Printed
    failure: DistacError | None


def _prepare(workspace: Workspace) -> Any:
    import torch

    torch.set_num_threads(1)
    return workspace.enter()


def _node() -> str:
    return str(ray.get_runtime_context().get_node_id())


class ParameterServer:
    def __init__(self, workspace: Workspace) -> None:
        import distac.training.server  # noqa: F401  # now, while the workers make their environments

        self._sources, self._scratch = _prepare(workspace), workspace.connection.scratch
        self._hub: Hub | None = None
        self._printed: Printed = []
        self._stopped = asyncio.Event()

    @property
    def hub(self) -> Hub:
        assert self._hub is not None
        return self._hub

    async def has_cuda(self) -> bool:
        import torch

        return bool(torch.backends.cuda.is_built())

    async def start(self, pickled_job: bytes) -> tuple[str, str | None]:
        """Returns this node, and the path of its socket."""
        from distac.training import server

        with reported_as("Building the networks"):
            job = pickle.loads(pickled_job)
            sockets = job.config.link == "auto" and hasattr(socket, "AF_UNIX")
            self._hub = Hub(server.ParameterServer(job), sockets, self._scratch)
        return _node(), self._hub.path

    async def join(self, workers: list[int], incarnation: int) -> list[bytes]:
        """The first reply of each."""
        join = self.hub.server.join
        return await asyncio.wrap_future(self.hub.call(lambda: [encode(join(each, incarnation)) for each in workers]))

    async def leave(self, worker: int) -> bool:
        return await asyncio.wrap_future(self.hub.call(lambda: self.hub.leave(worker)))

    async def exchange(self, message: bytes) -> bytes:
        return await asyncio.wrap_future(self.hub.exchange(message))

    async def news(self) -> News:
        report = await asyncio.wrap_future(self.hub.call(self.hub.server.report)) if self._hub else None
        return News(report, await self.printed(), self._hub.failure if self._hub else None)

    async def snapshot(self) -> Snapshot:
        return await asyncio.wrap_future(self.hub.call(self.hub.server.snapshot))

    async def call_envs(self, call: bytes) -> None:
        await asyncio.wrap_future(self.hub.call(lambda: self.hub.server.call_envs(call)))

    async def stop(self) -> None:
        self._stopped.set()
        if self._hub:
            await asyncio.wrap_future(self._hub.call(self._hub.stop))

    async def stopped(self) -> None:
        await self._stopped.wait()

    async def print(self, printed: Printed) -> None:
        self._printed += printed

    async def printed(self) -> Printed:
        printed, self._printed = self._printed, []
        return printed


class Worker:
    """Its methods run in the main thread, as some simulators need. Another hears the stop, and passes on prints."""

    def __init__(self, number: int, incarnation: int, workspace: Workspace) -> None:
        import distac.training.worker  # noqa: F401

        self._number, self._role, self._sources = number, f"Worker {number}", _prepare(workspace)
        self._incarnation = incarnation
        self._envs: Envs | None = None
        self._stop, self._printing = threading.Event(), threading.Lock()
        self._captures = [Capture("stdout"), Capture("stderr")]
        self._server: Any = None

    def ready(self) -> None:
        """Returns once Ray has found this actor a place."""

    def watch(self, server: Any) -> None:
        self._server = server
        threading.Thread(target=self._watch, args=[server], daemon=True).start()

    def open_envs(self, pickled: bytes) -> tuple[Any, Any, bool]:
        """Returns the spaces as plain data, since the driver may lack the classes of the environment's own."""
        from distac.training.worker import seed_globals

        with reported_as(self._role):
            recipe, config = pickle.loads(pickled)
            seed_globals(config.seed, self._number, self._incarnation)
            self._envs = open_envs(recipe, config, self._number, self._incarnation)
        spaces: Spaces = self._envs.spaces
        return from_json(to_json(spaces.observations.space)), from_json(to_json(spaces.actions.space)), spaces.masked

    def prepare(self, pickled_job: bytes, place: tuple[str, str | None]) -> None:
        from distac.training import worker

        assert self._envs is not None
        node, path = place
        with reported_as(self._role):
            job = pickle.loads(pickled_job)
            self._worker = worker.Worker(self._number, job, self._envs, self._stop, self._incarnation)
            self._link = SocketLink(path) if path and node == _node() else RayLink(self._server)

    def run(self, first_reply: bytes) -> None:
        with reported_as(self._role):
            self._worker.run(self._link, pickle.loads(first_reply))

    def take_over(
        self, pause_seconds: float, pickled: bytes, pickled_job: bytes, place: tuple[str, str | None]
    ) -> None:
        """All that a replacement does, in one call, so that the driver need not wait on any of it."""
        if not self._stop.wait(pause_seconds):
            self.open_envs(pickled)
            self.prepare(pickled_job, place)
            self.run(*ray.get(self._server.join.remote([self._number], self._incarnation)))

    def close(self) -> Printed:
        """Returns what has not been passed on."""
        with reported_as(f"Closing worker {self._number}'s environments"):
            if self._envs:
                self._envs.close()
        if self._sources:
            self._sources.cleanup()
        self._printing.acquire()  # for good: nothing may be sent after this answer
        return self._take_printed()

    def _watch(self, server: Any) -> None:
        stopped = server.stopped.remote()
        with contextlib.suppress(ray.exceptions.RayError):
            while not ray.wait([stopped], timeout=POLL_SECONDS)[0]:
                with self._printing:
                    if printed := self._take_printed():
                        ray.get(server.print.remote(printed))
        if server is self._server:  # and not one that a server on a GPU has replaced
            self._stop.set()

    def _take_printed(self) -> Printed:
        return [(capture.name, text) for capture in self._captures if (text := capture.take())]
