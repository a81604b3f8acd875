"""The thread that owns the parameter server, and does the waiting for it: on workers' sockets, and on Ray calls."""

import functools
import pickle
import queue
import selectors
import shutil
import socket
import struct
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, TypeVar

from distac.errors import DistacError
from distac.runtime.interface import reported_as
from distac.runtime.links import UNKNOWN, encode
from distac.runtime.ray_start import private_folder
from distac.training.messages import Reply
from distac.training.roster import Member

if TYPE_CHECKING:
    from distac.training.server import ParameterServer

T = TypeVar("T")
_BUFFER_BYTES = 2**22  # a large network's weights then cross in a few pieces
_STALL = struct.pack("ll", 5, 0)  # seconds that a worker frozen in the middle of a message may hold up the rest


class Hub:
    def __init__(self, server: "ParameterServer", sockets: bool, scratch: str | None) -> None:
        self.server = server
        self.failure: DistacError | None = None
        self.path: str | None = None
        self._senders: dict[int, Callable[[bytes], Any]] = {}  # how to answer each worker that waits
        self._calls: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringer = socket.socketpair()
        self._selector.register(self._bell, selectors.EVENT_READ, self._take_call)
        self._folder = private_folder(scratch) if sockets else None
        if self._folder:
            self.path = str(self._folder / "server")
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

    def exchange(self, message: bytes) -> Future[bytes]:
        future: Future[bytes] = Future()
        future.set_running_or_notify_cancel()  # so that nothing can cancel it under the server's thread
        self._submit(lambda: self._receive(message, future.set_result))
        return future

    def stop(self) -> None:
        """Call this in the server's thread."""
        self._deliver(self.server.stop(self._senders))
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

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
        self._selector.register(Connection(accepted.detach()), selectors.EVENT_READ, self._read)

    def _read(self, connection: "Connection[Any, Any]") -> None:
        try:
            message = connection.recv_bytes()
        except (EOFError, OSError):
            self._hang_up(connection)
        else:
            self._receive(message, functools.partial(self._write, connection))

    def _write(self, connection: "Connection[Any, Any]", message: bytes) -> None:
        try:
            connection.send_bytes(message)
        except OSError:
            self._hang_up(connection)

    def _hang_up(self, connection: "Connection[Any, Any]") -> None:
        """If the worker has died, the driver hears so from Ray. If it was only slow, it joins again."""
        if not connection.closed:
            self._selector.unregister(connection)
            connection.close()

    def _receive(self, message: bytes, send: Callable[[bytes], Any]) -> None:
        contribution = pickle.loads(message)
        if self.server.roster.awaits_answer(contribution):
            self._senders[contribution.worker] = send
            self._advance(lambda: self.server.receive(contribution))
        else:
            send(UNKNOWN)

    def _advance(self, event: Callable[[], Mapping[int, Reply]]) -> None:
        try:
            with reported_as("The parameter server"):
                self._deliver(event())
                self.server.work()
        except DistacError as error:
            self.failure = self.failure or error
            self.stop()

    def _deliver(self, replies: Mapping[int, Reply]) -> None:
        encoded: dict[int, bytes] = {}
        for worker, reply in replies.items():
            if id(reply) not in encoded:
                encoded[id(reply)] = encode(reply)
            self._senders.pop(worker)(encoded[id(reply)])
