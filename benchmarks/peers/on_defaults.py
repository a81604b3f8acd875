"""Stable-Baselines3 with no options, for some seconds from its first update, and then its score."""

import math
import time

import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from timing import WORK, report


class Deadline(BaseCallback):
    end = math.inf

    def _on_rollout_start(self):
        if self.model.num_timesteps:
            self.end = min(self.end, time.monotonic() + WORK.seconds)

    def _on_step(self):
        return time.monotonic() < self.end


def copies(count, seed):
    return make_vec_env(WORK.env, count, seed, env_kwargs={"render_mode": None})


torch.set_num_threads(1)  # the faster with networks this small
model = getattr(stable_baselines3, WORK.name)("MlpPolicy", copies(1, WORK.seed), device="cpu", seed=WORK.seed)
model.learn(10**9, Deadline())
report(score=float(evaluate_policy(model, copies(10, 10_000), WORK.episodes)[0]))
