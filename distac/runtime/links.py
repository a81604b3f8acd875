"""A worker's ways to the server. Both carry the same pickled messages, between processes of one run."""

import pickle
from multiprocessing.connection import Client
from typing import Any

import ray

from distac.errors import ServerLost
from distac.training.messages import Contribution, Reply

UNKNOWN = b""  # the answer to a worker that the server has not been told of


def encode(message: Contribution | Reply) -> bytes:
    """Ray's own serialiser is slower, and hands over arrays that are read-only."""
    return pickle.dumps(message, protocol=5)


def _decode(answer: bytes) -> Reply:
    if answer == UNKNOWN:
        raise ServerLost("The server does not know this worker.")
    reply: Reply = pickle.loads(answer)
    return reply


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
            return _decode(ray.get(reference))
        except ray.exceptions.RayError as error:
            raise ServerLost(str(error)) from None


class SocketLink:
    """A Unix socket in a private folder, for workers on the server's node. A Ray call costs ten times as much."""

    def __init__(self, path: str) -> None:
        try:
            self._connection = Client(path, "AF_UNIX")
        except OSError as error:
            raise ServerLost(str(error)) from None

    def exchange(self, contribution: Contribution) -> Reply:
        try:
            self._connection.send_bytes(encode(contribution))
            return _decode(self._connection.recv_bytes())
        except (EOFError, OSError) as error:
            raise ServerLost(str(error)) from None
