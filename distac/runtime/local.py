"""`--local`: the same workers and server, called in turn in this process."""

import contextlib
import random
import threading
import time
from collections import deque

import numpy as np
import torch

from distac.config import Config
from distac.envs.backends import open_envs
from distac.envs.interface import Envs, Spaces
from distac.envs.recipe import Recipe
from distac.runtime.interface import POLL_SECONDS, common_spaces, reported_as
from distac.runtime.restarts import Restarts
from distac.training.messages import Job, Reply, Report, Snapshot
from distac.training.server import ParameterServer
from distac.training.worker import Worker, seed_globals


class LocalRuntime:
    def __init__(self, recipe: Recipe, config: Config, interrupted: threading.Event) -> None:
        self.recipe, self.config, self.interrupted = recipe, config, interrupted
        self.envs: list[Envs] = []
        self.restarts = Restarts()  # none ever: an error goes straight to the caller, or the debugger
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        self._cleanup.callback(random.setstate, random.getstate())
        self._cleanup.callback(np.random.set_state, np.random.get_state())
        self._cleanup.callback(torch.set_rng_state, torch.get_rng_state())
        torch.set_num_threads(1)  # as on Ray, so that sums are taken in the same order
        seed_globals(config.seed, 0)

    def open_envs(self) -> Spaces:
        for number in range(self.config.workers):
            with reported_as(f"Worker {number}"):
                self.envs.append(open_envs(self.recipe, self.config, number))
            self._cleanup.callback(self.envs[-1].close)
        return common_spaces([envs.spaces for envs in self.envs])

    def has_gpu(self) -> bool:
        return torch.cuda.is_available()

    def start(self, job: Job) -> None:
        with reported_as("Building the networks"):
            self.server = ParameterServer(job)
            self.workers = [Worker(number, job, envs, self.interrupted) for number, envs in enumerate(self.envs)]
        self._due: deque[tuple[int, Reply]] = deque(
            (each.number, self.server.join(each.number)) for each in self.workers
        )

    def poll(self) -> Report:
        deadline = time.monotonic() + POLL_SECONDS
        while self._due and not self.server.ledger.rows and time.monotonic() < deadline:
            number, reply = self._due.popleft()
            with reported_as(f"Worker {number}"):
                contribution = self.workers[number].contribute(reply)
            if contribution is None:
                break
            with reported_as("The parameter server"):
                self._due.extend(self.server.receive(contribution).items())
                self.server.work()
            if self.server.ledger.stopped:
                break
        return self.server.report()

    def call_envs(self, call: bytes) -> None:
        self.server.call_envs(call)

    def snapshot(self) -> Snapshot:
        return self.server.snapshot()

    def stop(self) -> Report:
        self.server.stop()
        return self.server.report()

    def close(self) -> None:
        self._cleanup.close()
