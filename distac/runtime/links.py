"""A worker's ways to the server. Both carry the same pickled messages, between processes of one run."""

import pickle
from multiprocessing.connection import Client
from typing import Any

import ray

from distac.training.messages import Contribution, Reply


def encode(message: Contribution | Reply) -> bytes:
    """Ray's own serialiser is slower, and hands over arrays that are read-only."""
    return pickle.dumps(message, protocol=5)


class RayLink:
    """A Ray call: any machine, any system."""

    def __init__(self, server: Any) -> None:
        self._server = server

    def exchange(self, contribution: Contribution) -> Reply:
        reply: Reply = pickle.loads(ray.get(self._server.exchange.remote(encode(contribution))))
        return reply


class SocketLink:
    """A Unix socket in a private folder, for workers on the server's node. A Ray call costs ten times as much."""

    def __init__(self, path: str) -> None:
        self._connection = Client(path, "AF_UNIX")

    def exchange(self, contribution: Contribution) -> Reply:
        self._connection.send_bytes(encode(contribution))
        reply: Reply = pickle.loads(self._connection.recv_bytes())
        return reply
