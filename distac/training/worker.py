"""The worker. It owns some copies of the environment and a local network. Its loop: collect, compute, send."""

import pickle
import random
import threading
import time
from typing import Protocol

import numpy as np
import torch

from distac.algorithms.base import Context
from distac.envs.interface import Envs
from distac.envs.loop import Loop
from distac.experience.batch import Batch
from distac.experience.rollout import Array, Rollout
from distac.training.collector import Collector
from distac.training.messages import Contribution, Job, Reply, Tally, Times


class Link(Protocol):
    """A worker's way to the server."""

    def exchange(self, contribution: Contribution) -> Reply:
        """Send a contribution, and wait for the reply."""


class Worker:
    def __init__(self, number: int, job: Job, envs: Envs, stop: threading.Event, incarnation: int = 0) -> None:
        self.number, self.config, self.algorithm, self.envs = number, job.config, job.algorithm, envs
        self.incarnation, self.model = incarnation, job.model()
        self.rng = np.random.default_rng([job.config.seed, 1, number, incarnation])
        self.collector = Collector(job, envs, self.model, self.rng, stop, number)
        self.sequence = self.calls_taken = 0
        self._weights, self._flat_gradient = self.model.flat.weights.numpy(), self.model.flat.gradient.numpy()
        self._last: tuple[Rollout, Tally] | None = None
        self._sent: float | None = None  # the time of the last contribution

    def run(self, link: Link, reply: Reply) -> None:
        self._sent = None
        while contribution := self.contribute(reply):
            reply = link.exchange(contribution)

    def contribute(self, reply: Reply) -> Contribution | None:
        """Take the server's reply, and make the next contribution. None once the run has stopped."""
        if reply.stop:
            return None
        began = time.perf_counter()
        self._take(reply)
        if not reply.again:
            self.envs.pulse.stepping = True
            self._last = self.collector.collect(self.algorithm.exploration(reply.steps))
            self.envs.pulse.stepping = False
        if self._last is None:
            return None
        (rollout, tally), collected = self._last, time.perf_counter()

        # With no statistics yet there is no gradient: the server sends back this round's, and asks again.
        gradient, diagnostics = None, dict[str, float]()
        ships_rollouts = self.config.ship == "rollouts"
        if not ships_rollouts and tally.steps and (reply.statistics.steps or not self.config.normalize):
            batch = Batch.of(rollout, self.config.gamma, reply.statistics.reward_scale)
            gradient, diagnostics = self._gradient(batch, reply.version)

        self.sequence += 1
        waited, self._sent = began - (self._sent or began), time.perf_counter()
        stepping = 0.0 if reply.again else self.collector.env_seconds
        times = Times(stepping, collected - began - stepping, self._sent - collected, waited)
        header = self.number, self.incarnation, self.sequence, reply.version, tally, reply.again, self.calls_taken
        return Contribution(*header, times, gradient, rollout if ships_rollouts else None, diagnostics)

    def _take(self, reply: Reply) -> None:
        self._weights[: len(reply.weights)] = reply.weights
        self.model.use(reply.statistics)
        self.calls_taken += len(reply.calls)
        for call in reply.calls:
            assert isinstance(self.envs, Loop)
            self.envs.call_at_reset(pickle.loads(call))

    def _gradient(self, batch: Batch, version: int) -> tuple[Array, dict[str, float]]:
        flat = self.model.flat
        diagnostics: dict[str, float] = {}
        self._flat_gradient.fill(0)
        for phase in self.algorithm.losses(self.model, batch, Context(self.rng, self.model, version + 1)):
            if phase.loss is not None:
                flat.backward(phase.loss, phase.groups)
            diagnostics |= {name: value.item() for name, value in phase.diagnostics.items()}
        return self._flat_gradient, diagnostics


def seed_globals(seed: int, worker: int, incarnation: int = 0) -> None:
    """Seed the generators that distac never draws from, but many environments do."""
    own = int(np.random.SeedSequence([seed, 2, worker, incarnation]).generate_state(1)[0])
    random.seed(own)
    np.random.seed(own)
    torch.default_generator.manual_seed(own)
