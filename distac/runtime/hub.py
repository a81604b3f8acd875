"""The thread that owns the parameter server, and does the waiting for it: on workers' sockets, and on Ray calls."""

import contextlib
import pickle
import queue
import selectors
import shutil
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, TypeVar

from distac.errors import DistacError
from distac.runtime.interface import reported_as
from distac.runtime.links import encode
from distac.runtime.ray_start import private_folder
from distac.training.messages import Reply

if TYPE_CHECKING:
    from distac.training.server import ParameterServer

T = TypeVar("T")
_BUFFER_BYTES = 2**22  # a large network's weights then cross in a few pieces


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
        self._submit(lambda: self._receive(message, future.set_result))
        return future

    def stop(self) -> None:
        """Call this in the server's thread."""
        self._deliver(self.server.stop(self._senders))
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def leave(self, worker: int) -> bool:
        """Call this in the server's thread. Returns whether the worker had sent anything."""
        heard = self.server.has_heard(worker)
        self._senders.pop(worker, None)
        self._advance(lambda: self.server.leave(worker))
        return heard

    def _submit(self, function: Callable[[], Any]) -> None:
        self._calls.put(function)
        self._ringer.send(b".")

    def _serve(self) -> None:
        while True:
            for key, _ in self._selector.select():
                key.data(key.fileobj)

    def _take_call(self, bell: socket.socket) -> None:
        for _ in bell.recv(4096):
            self._calls.get()()

    def _accept(self, listener: socket.socket) -> None:
        accepted, _ = listener.accept()
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._selector.register(Connection(accepted.detach()), selectors.EVENT_READ, self._read)

    def _read(self, connection: "Connection[Any, Any]") -> None:
        try:
            message = connection.recv_bytes()
        except (EOFError, OSError):  # the worker has ended; if it died, the driver hears so from Ray
            self._selector.unregister(connection)
            connection.close()
        else:
            self._receive(message, connection.send_bytes)

    def _receive(self, message: bytes, send: Callable[[bytes], Any]) -> None:
        contribution = pickle.loads(message)
        if self.server.is_member(contribution):  # any other sender has been killed, and awaits no answer
            self._senders[contribution.worker] = send
            self._advance(lambda: self.server.receive(contribution))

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
            with contextlib.suppress(OSError):
                self._senders.pop(worker)(encoded[id(reply)])
