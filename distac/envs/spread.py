"""Moving copies out of step with each other.

Where episodes have a fixed length, copies that start together stay together. Every update then sees one stretch of the
episode, and the policy forgets the others: with 32 copies of 1,000 steps, it meets a start once in 32,000 steps. So
one episode of each copy is cut short, at a point of its own: the first if there is a time limit to go by, or else the
second, once the first has shown the length.
"""

import numpy as np

from distac.config import Config
from distac.envs.interface import Envs, Restartable, Step
from distac.experience.rollout import Array

_WATCHED = 1 / 8  # of the time limit: a wait to see whether episodes end by themselves, and so need no cut


class Spread:
    def __init__(self, envs: Restartable, shares: Array, rollout: int) -> None:
        """Copy i is cut at `shares[i]` of the length."""
        self._envs, self._shares, self._rollout = envs, shares, rollout
        self._steps = np.zeros(len(shares), int)  # of each copy's episode
        self._first = np.ones(len(shares), bool)  # in its first episode
        self._cut_at = self._points(envs.time_limit or 0) * (shares >= _WATCHED)  # 0 for no cut
        self.done = False

    @classmethod
    def of(cls, config: Config, worker: int, envs: Envs) -> "Spread | None":
        if not config.spread or config.rollout == "episode" or not isinstance(envs, Restartable):
            return None
        places = np.arange(config.envs_per_worker) * config.workers + worker  # so each worker's cover the episode
        return cls(envs, places / (config.envs_per_worker * config.workers), config.rollout)

    def apply(self, step: Step) -> Step:
        """Give this each step until it is `done`, and use what it returns."""
        self._steps += step.valid
        ended = step.terminated | step.truncated
        if step.terminated.any():
            self._cut_at[self._first] = 0
        due = (self._cut_at > 0) & (self._steps == self._cut_at) & ~ended
        self._cut_at[due | ended] = 0
        # A fixed length shows as a truncation, or as most copies ending at once.
        first = self._first & ended
        fixed = first & (step.truncated | (np.count_nonzero(first) > max(len(first) / 2, 1)))
        self._cut_at[fixed] = self._points(self._steps)[fixed]
        self._first &= ~(due | ended)
        self._steps[ended] = 0
        self.done = not (self._first.any() or self._cut_at.any())
        return self._cut(step, due) if due.any() else step

    def _points(self, length: Array | int) -> Array:
        """None, where one rollout holds a whole episode."""
        return (self._shares * length * (length > self._rollout)).astype(int)

    def _cut(self, step: Step, due: Array) -> Step:
        """The learner sees a time limit, and so takes the critic's word for the rest."""
        copies, truncated = due.nonzero()[0], step.truncated | due
        finals = tuple(part[truncated] for part in step.observations)
        for final, earlier in zip(finals, step.finals or (), strict=False):
            final[step.truncated[truncated]] = earlier
        observations = tuple(part.copy() for part in step.observations)
        for part, started in zip(observations, self._envs.restart(copies), strict=True):
            part[copies] = started
        return step._replace(observations=observations, truncated=truncated, finals=finals, cut=copies.tolist())
