"""Stable-Baselines3, or a library with its interface: SBX or SB3-Contrib."""

import importlib

import envpool
import numpy as np
import torch
import toys
from playing import copies
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize
from timing import WORK, Clock

setting = vars(WORK).get


class OnEnvPool(VecEnv):
    def __init__(self):
        name = WORK.env.removeprefix("ALE/")
        self.pool = envpool.make_gymnasium(name, num_envs=WORK.copies, num_threads=setting("pool_threads"))
        super().__init__(WORK.copies, self.pool.observation_space, self.pool.action_space)

    def reset(self):
        return self.pool.reset()[0]

    def step_async(self, actions):
        self.result = self.pool.step(actions)

    def step_wait(self):
        observations, rewards, terminated, truncated, _ = self.result
        dones, infos = terminated | truncated, [{} for _ in range(self.num_envs)]
        if dones.any():  # SB3 expects the new episode's first observation at once
            for copy in dones.nonzero()[0]:
                infos[copy]["terminal_observation"] = np.array(observations[copy])
                infos[copy]["TimeLimit.truncated"] = not terminated[copy]
            observations[dones] = self.pool.reset(dones.nonzero()[0])[0]
        return observations, rewards, dones, infos

    def get_attr(self, *_, **__):
        return [None] * self.num_envs

    close = env_is_wrapped = env_method = set_attr = get_attr


class Timed(BaseCallback):
    def __init__(self, clock):
        super().__init__()
        self.clock = clock

    def _on_rollout_start(self):
        self.clock.running(self.model.num_timesteps)

    def _on_step(self):
        return self.clock.rate is None


torch.set_num_threads(setting("threads", 1))
if setting("pool_threads"):
    envs = VecMonitor(OnEnvPool())
elif "toys.py:" in WORK.env:
    envs = make_vec_env(getattr(toys, WORK.env.rpartition(":")[2]), WORK.copies)
else:
    envs = copies(WORK.copies)
envs = VecNormalize(envs) if setting("normalize") else envs

# The default networks are distac's in this benchmark: separate 64x64 tanh, or a shared Nature CNN.
options, clock = {"n_steps": WORK.rollout, "policy_kwargs": setting("network")}, Clock()
if setting("class") in ("SAC", "TD3", "DQN"):
    steps = WORK.rollout * WORK.copies
    options, clock = {"train_freq": WORK.rollout, "learning_starts": 256}, Clock(300)
    if setting("class") == "DQN":
        options |= {"gradient_steps": steps // 4, "batch_size": 32}
    else:
        options |= {"gradient_steps": steps, "batch_size": 256, "policy_kwargs": {"net_arch": [256, 256]}}
algorithm = getattr(importlib.import_module(setting("library", "stable_baselines3")), setting("class"))
algorithm(setting("policy", "MlpPolicy"), envs, device="cpu", **options).learn(10**12, Timed(clock))
