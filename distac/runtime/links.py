"""A worker's ways to the server. Both carry the same pickled messages, between processes of one run."""

import pickle
from multiprocessing.connection import Client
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
        try:
            self._connection = Client(path, "AF_UNIX")
        except OSError as error:
            raise ServerLost(str(error)) from None

    def exchange(self, contribution: Contribution) -> Reply:
        # With --overlap the server is still reading the last message, but it is done with the one before.
        self._shelf.release(contribution.sequence - 2)
        try:
            self._connection.send_bytes(self._shelf.pack(contribution, [contribution.sequence]))
            reply: Reply = self._shelf.unpack(_known(self._connection.recv_bytes()))
        except (EOFError, ConnectionError, FileNotFoundError) as error:
            raise ServerLost(str(error)) from None
        return reply
