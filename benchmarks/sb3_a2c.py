"""Stable-Baselines3's A2C on CartPole; prints its steps per second, after a second of warming up.

python benchmarks/sb3_a2c.py COPIES ROLLOUT gymnasium|envpool THREADS SECONDS
"""

import sys
import time

import envpool
import numpy as np
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecMonitor


class OnEnvPool(VecEnv):
    def __init__(self, copies):
        self.pool = envpool.make_gymnasium("CartPole-v1", num_envs=copies, num_threads=1)
        super().__init__(copies, self.pool.observation_space, self.pool.action_space)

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


def main(copies, rollout, backend, threads, seconds):
    torch.set_num_threads(int(threads))
    if backend == "envpool":
        envs = VecMonitor(OnEnvPool(int(copies)))
    else:
        envs = make_vec_env("CartPole-v1", int(copies), env_kwargs={"render_mode": None})
    model = A2C("MlpPolicy", envs, n_steps=int(rollout), device="cpu")  # separate 64x64 tanh networks, and RMSprop

    def learn_for(duration):
        began, before = time.perf_counter(), model.num_timesteps
        model.learn(10**12, lambda *_: time.perf_counter() < began + duration, reset_num_timesteps=False)
        return (model.num_timesteps - before) / (time.perf_counter() - began)

    learn_for(1)
    print(learn_for(float(seconds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
