"""A worker's ways to the server. Both carry the same pickled messages, between processes of one run."""

import pickle
import socket
from pathlib import Path
from typing import Any

import ray

from distac.errors import ServerLost
from distac.runtime.shelf import Shelf
from distac.training.messages import Contribution, Reply

UNKNOWN = b""  # the answer to a worker that the server has not been told of


def encode(message: Contribution | Reply) -> bytes:
    """Ray's own serialiser is slower, and hands over arrays that are read-only."""
    return pickle.dumps(message, protocol=5)


def _known(answer: bytes) -> bytes:
    if answer == UNKNOWN:
        raise ServerLost("The server does not know this worker.")
    return answer


class Line:
    """Messages over a socket. multiprocessing's own would send the length first, and so wake the reader twice."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket, self._reader, self.fileno = connected, connected.makefile("rb"), connected.fileno

    def send(self, message: bytes) -> None:
        self._socket.sendall(len(message).to_bytes(8) + message)

    def receive(self) -> bytes:
        return self._read(int.from_bytes(self._read(8)))

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def _read(self, size: int) -> bytes:
        if len(found := self._reader.read(size) or b"") < size:  # the other end has closed, or stalled for too long
            raise EOFError
        return found


class RayLink:
    """A Ray call: any machine, any system."""

    def __init__(self, server: Any) -> None:
        self._server = server

    def greet(self, worker: int, incarnation: int) -> Reply:
        return self._get(self._server.greet.remote(worker, incarnation))

    def exchange(self, contribution: Contribution) -> Reply:
        return self._get(self._server.exchange.remote(encode(contribution)))

    @staticmethod
    def _get(reference: Any) -> Reply:
        try:
            answer = ray.get(reference)
            if isinstance(answer, ray.ObjectRef):  # one that a whole round shares, which each node fetches once
                answer = ray.get(answer)
        except ray.exceptions.RayError as error:
            raise ServerLost(str(error)) from None
        reply: Reply = pickle.loads(_known(answer))
        return reply


class SocketLink:
    """A Unix socket in a private folder, for workers on the server's node. A Ray call costs ten times as much."""

    def __init__(self, path: str) -> None:
        self._shelf = Shelf(Path(path).parent)
        self._line = Line(unconnected := socket.socket(socket.AF_UNIX))
        try:
            unconnected.connect(path)
        except OSError as error:
            raise ServerLost(str(error)) from None

    def exchange(self, contribution: Contribution) -> Reply:
        # With --overlap the server is still reading the last message, but it is done with the one before.
        self._shelf.release(contribution.sequence - 2)
        try:
            self._line.send(self._shelf.pack(contribution, [contribution.sequence]))
            reply: Reply = self._shelf.unpack(_known(self._line.receive()))
        except (EOFError, ConnectionError, FileNotFoundError) as error:
            raise ServerLost(str(error)) from None
        return reply
