"""A worker's running sums: each copy's episode so far, and what a rollout adds to the statistics."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from distac.config import Config
from distac.envs.interface import Step
from distac.envs.observations import ObservationLayout
from distac.errors import InputError
from distac.experience.rollout import Rollout
from distac.experience.statistics import Statistics
from distac.training.messages import Episodes, Tally


class Accounts:
    def __init__(self, config: Config, layout: ObservationLayout) -> None:
        self.config, self.layout = config, layout
        self._decays = np.array([1, 1, config.gamma])[:, None]
        self._carried = np.zeros((3, config.envs_per_worker))  # each episode's return, length and discounted return

    def add(self, rollout: Rollout, steps: Sequence[Step]) -> Tally:
        rewards, valid = rollout.rewards, rollout.valid
        learned = rewards.clip(-1, 1) if self.config.clip_rewards else rewards
        sums = np.empty((len(valid), *self._carried.shape))  # [T, 3, B]
        sums[:, 0], sums[:, 1], sums[:, 2] = rewards, valid, learned
        carried = self._carried
        for row, decay in zip(sums, rollout.continues()[:, None] * self._decays, strict=True):
            row += carried
            carried = row * decay
        self._carried = carried

        whole = rollout.terminated | rollout.truncated
        for t, step in enumerate(steps):
            for copy in step.cut:
                whole[t, copy] = False
        times, copies = whole.nonzero()
        infos = [
            [_number(steps[int(t)].infos[int(copy)], key) for t, copy in zip(times, copies, strict=True)]
            for key in self.config.log_info
        ]
        episodes = Episodes(sums[times, 0, copies].tolist(), sums[times, 1, copies].astype(int).tolist(), infos)

        count, statistics = int(np.count_nonzero(valid)), None
        if self.config.normalize and count:
            taken = tuple(part.reshape(valid.size, *part.shape[2:]) for part in rollout.observations)
            if count < valid.size:
                taken = tuple(part.compress(valid.ravel(), 0) for part in taken)
            discounted = sums[:, 2].ravel()  # 0 where no step was taken
            statistics = Statistics(count, *self.layout.moments(taken), float(np.square(discounted).sum()) / count)
        return Tally(count, float(rewards.sum()), episodes, statistics)


def _number(info: Mapping[str, Any], key: str) -> float:
    try:
        return float(np.asarray(info.get(key, math.nan), float).item())
    except (TypeError, ValueError):
        raise InputError(f'--log-info takes numbers, but info["{key}"] is {info[key]!r}.') from None
