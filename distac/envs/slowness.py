"""Waits that are added to any environment, to show what a slow, uneven or straggling simulator would do to a run."""

import time
from typing import NamedTuple

import numpy as np

from distac.config import Config
from distac.experience.rollout import Array


class Slowness(NamedTuple):
    delay: float
    jitter: float
    factor: float
    rng: np.random.Generator  # its own, so that the waits change nothing but the time

    @classmethod
    def of(cls, config: Config, worker: int) -> "Slowness | None":
        factor = config.slow_worker if worker == 0 else 1.0
        if not config.delay and not config.jitter and factor == 1:
            return None
        return cls(config.delay, config.jitter, factor, np.random.default_rng([config.seed, 3, worker]))

    def wait(self, stepped: Array, own_seconds: float) -> None:
        """Wait for the copies that took a step, one after another."""
        copies = stepped.tolist().count(True)
        added = copies * self.delay + (self.jitter and self.rng.gamma(copies, self.jitter))  # a sum of exponentials
        time.sleep(self.factor * (own_seconds + added) - own_seconds)
