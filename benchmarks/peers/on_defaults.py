"""Stable-Baselines3 with no options, for some seconds from its first update, and then its score."""

import math
import time

import stable_baselines3
import torch
from playing import copies, score
from stable_baselines3.common.callbacks import BaseCallback
from timing import WORK, report


class Deadline(BaseCallback):
    end = math.inf

    def _on_rollout_start(self):
        if self.model.num_timesteps:
            self.end = min(self.end, time.monotonic() + WORK.seconds)

    def _on_step(self):
        return time.monotonic() < self.end


torch.set_num_threads(1)  # the faster with networks this small
model = getattr(stable_baselines3, WORK.name)("MlpPolicy", copies(1, WORK.seed), device="cpu", seed=WORK.seed)
model.learn(10**9, Deadline())
report(score=score(model, WORK.episodes))
