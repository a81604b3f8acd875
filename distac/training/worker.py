"""The worker. It owns some copies of the environment and a local network. Its loop: collect, compute, send."""

import pickle
import random
import threading
from typing import Protocol

import numpy as np
import torch

from distac.algorithms.base import Context
from distac.envs.interface import Envs
from distac.envs.loop import Loop
from distac.experience.batch import Batch
from distac.experience.rollout import Rollout
from distac.training.collector import Collector
from distac.training.messages import Contribution, Job, Reply, Tally


class Link(Protocol):
    """A worker's way to the server."""

    def exchange(self, contribution: Contribution) -> Reply:
        """Send a contribution, and wait for the reply."""


class Worker:
    def __init__(self, number: int, job: Job, envs: Envs, stop: threading.Event, incarnation: int = 0) -> None:
        self.number, self.config, self.algorithm, self.envs = number, job.config, job.algorithm, envs
        self.incarnation, self.model = incarnation, job.model()
        self.rng = np.random.default_rng([job.config.seed, 1, number, incarnation])
        self.collector = Collector(job, envs, self.model, self.rng, stop)
        self._weights = self.model.flat.weights.numpy()
        self._sequence = 0
        self._last: tuple[Rollout, Tally] | None = None

    def run(self, link: Link, reply: Reply) -> None:
        while contribution := self.contribute(reply):
            reply = link.exchange(contribution)

    def contribute(self, reply: Reply) -> Contribution | None:
        """Take the server's reply, and make the next contribution. None once the run has stopped."""
        if reply.stop:
            return None
        self._weights[: len(reply.weights)] = reply.weights
        self.model.normalizer.use(reply.statistics)
        for call in reply.calls:
            assert isinstance(self.envs, Loop)
            self.envs.call_at_reset(pickle.loads(call))

        if not reply.again:
            self._last = self.collector.collect(self.algorithm.exploration(reply.steps))
        if self._last is None:
            return None
        rollout, tally = self._last
        self._sequence += 1
        header = Contribution(self.number, self.incarnation, self._sequence, reply.version, tally, reply.again)
        if self.config.ship == "rollouts":
            return header._replace(rollout=rollout)
        if not tally.steps or (self.config.normalize and not reply.statistics.steps):
            return header  # with no statistics yet, the server sends back this round's, and asks again
        return self._with_gradient(header, Batch.of(rollout, self.config.gamma, reply.statistics.reward_scale))

    def _with_gradient(self, header: Contribution, batch: Batch) -> Contribution:
        flat = self.model.flat
        diagnostics: dict[str, float] = {}
        flat.gradient.zero_()
        for phase in self.algorithm.losses(self.model, batch, Context(self.rng, self.model, header.version + 1)):
            flat.backward(phase.loss, phase.groups)
            diagnostics |= {name: value.item() for name, value in phase.diagnostics.items()}
        return header._replace(gradient=flat.gradient.numpy().copy(), diagnostics=diagnostics)


def seed_globals(seed: int, worker: int, incarnation: int = 0) -> None:
    """Seed the generators that distac never draws from, but many environments do."""
    own = int(np.random.SeedSequence([seed, 2, worker, incarnation]).generate_state(1)[0])
    random.seed(own)
    np.random.seed(own)
    torch.default_generator.manual_seed(own)
