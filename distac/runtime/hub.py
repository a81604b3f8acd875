"""The thread that owns the parameter server, and does the waiting for it: on workers' sockets, and on Ray calls."""

import pickle
import queue
import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import ray

from distac.errors import DistacError
from distac.runtime.interface import reported_as
from distac.runtime.links import UNKNOWN, Line, encode
from distac.runtime.shelf import LARGE_BYTES, Shelf
from distac.training.messages import Contribution, Reply
from distac.training.roster import Member

if TYPE_CHECKING:
    from distac.training.server import ParameterServer

T = TypeVar("T")
_BUFFER_BYTES = 2**20  # so that a message fits whole, and its sender never waits
_STALL = struct.pack("ll", 5, 0)  # seconds that a worker frozen in the middle of a message may hold up the rest


class Hub:
    def __init__(self, server: "ParameterServer", folder: Path | None) -> None:
        """With a folder, workers on this node can use a socket in it."""
        self.server, server.lends_weights = server, True
        self.failure: DistacError | None = None
        self.path: str | None = None
        self._senders: dict[int, Line | Future[Any]] = {}  # where to answer each worker that waits
        self._inboxes: dict[Line, Shelf] = {}
        self._calls: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringer = socket.socketpair()
        self._selector.register(self._bell, selectors.EVENT_READ, self._take_call)
        self.folder = folder
        if self.folder:
            self.path, self._outbox = str(self.folder / "server"), Shelf(self.folder)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(self.path)
            listener.listen(socket.SOMAXCONN)
            self._selector.register(listener, selectors.EVENT_READ, self._accept)
        threading.Thread(target=self._serve, name="server", daemon=True).start()

    def call(self, function: Callable[[], T]) -> Future[T]:
        """Run a function in the server's thread, between two contributions."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        self._submit(run)
        return future

    def exchange(self, message: bytes) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # so that nothing can cancel it under the server's thread
        self._submit(lambda: self._receive(pickle.loads(message), future))
        return future

    def stop(self) -> None:
        """Call this in the server's thread."""
        self._deliver(self.server.stop(self._senders))

    def join(self, members: Mapping[int, Member]) -> None:
        """Call this in the server's thread."""
        for worker, member in members.items():
            self._senders.pop(worker, None)
            self.server.join(worker, member)

    def greet(self, worker: int, incarnation: int) -> bytes:
        """Call this in the server's thread."""
        return encode(self.server.reply_to(worker)) if self.server.roster.holds(worker, incarnation) else UNKNOWN

    def leave(self, worker: int) -> bool:
        """Call this in the server's thread. Returns whether the worker had sent anything."""
        heard = worker in self.server.roster and self.server.roster[worker].heard
        self._senders.pop(worker, None)
        self._advance(lambda: self.server.leave(worker))
        return heard

    def _submit(self, function: Callable[[], Any]) -> None:
        self._calls.put(function)
        self._ringer.send(b".")

    def _serve(self) -> None:
        while True:
            events, began = self._selector.select(), time.perf_counter()
            for key, _ in events:
                key.data(key.fileobj)
            self.server.ledger.time.server += time.perf_counter() - began

    def _take_call(self, bell: socket.socket) -> None:
        for _ in bell.recv(4096):
            self._calls.get()()

    def _accept(self, listener: socket.socket) -> None:
        accepted, _ = listener.accept()
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _STALL)
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _STALL)
        assert self.folder is not None
        self._inboxes[line := Line(accepted)] = Shelf(self.folder)
        self._selector.register(line, selectors.EVENT_READ, self._read)

    def _read(self, line: Line) -> None:
        try:
            contribution = self._inboxes[line].unpack(line.receive())
        except (EOFError, OSError, KeyError):
            self._hang_up(line)
        else:
            self._outbox.release(line)
            self._receive(contribution, line)

    def _send(self, sender: Line | Future[Any], answer: Any) -> None:
        try:
            sender.set_result(answer) if isinstance(sender, Future) else sender.send(answer)
        except OSError:
            self._hang_up(sender)

    def _hang_up(self, line: Any) -> None:
        """If the worker has died, the driver hears so from Ray. If it was only slow, it joins again."""
        self._outbox.release(line)
        if line in self._inboxes:
            self._selector.unregister(line)
            self._inboxes.pop(line).remove()
            line.close()

    def _receive(self, contribution: Contribution, sender: Line | Future[Any]) -> None:
        if self.server.roster.awaits_answer(contribution):
            self._senders[contribution.worker] = sender
            self._advance(lambda: self.server.receive(contribution))
        else:
            self._send(sender, UNKNOWN)

    def _advance(self, event: Callable[[], Mapping[int, Reply]]) -> None:
        try:
            with reported_as("The parameter server"):
                self._deliver(event())
                self.server.work()
        except DistacError as error:
            self.failure = self.failure or error
            self.stop()

    def _deliver(self, replies: Mapping[int, Reply]) -> None:
        """A reply that several workers share is encoded once for each kind of link, and stored once if it is large."""
        shared: dict[tuple[int, bool], tuple[Reply, list[Any]]] = {}
        for worker, reply in replies.items():
            sender = self._senders.pop(worker)
            shared.setdefault((id(reply), isinstance(sender, Future)), (reply, []))[1].append(sender)
        for (_, by_ray), (reply, senders) in shared.items():
            if reply.stop:  # which needs no file, and so is safe to send when the disk is full
                reply = reply._replace(weights=reply.weights[:0])
            answer: Any = encode(reply) if by_ray or reply.stop else self._outbox.pack(reply, senders)
            if by_ray and len(senders) > 1 and len(answer) > LARGE_BYTES:
                answer = ray.put(answer)
            for sender in senders:
                self._send(sender, answer)
