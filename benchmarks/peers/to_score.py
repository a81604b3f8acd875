"""Stable-Baselines3 or SBX, until it reaches a score or its time is up.

The Zoo's settings are those of RL Baselines3 Zoo's hyperparams folder, April 2026. Its Hopper is version 4.
"""

import importlib
import statistics
import time

import torch
from playing import copies, score
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize
from timing import WORK, report

HOPPER_NETWORK = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU, "net_arch": [256, 256]}
SETTINGS = {  # the class, its copies, its budget of steps, whether it normalises, and its options
    ("CartPole-v1", "Zoo A2C"): ("A2C", 8, 5e5, False, {}),
    ("CartPole-v1", "tuned A2C"): ("A2C", 16, 5e5, True, {"n_steps": 16, "learning_rate": 0.003, "gae_lambda": 0.95}),
    ("CartPole-v1", "Zoo PPO"): (
        *("PPO", 8, 1e5, False),
        {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
        | {"learning_rate": lambda left: 0.001 * left, "clip_range": lambda left: 0.2 * left},
    ),
    ("LunarLander-v3", "Zoo PPO"): (
        *("PPO", 16, 5e6, False),
        {"n_steps": 1024, "batch_size": 64, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01},
    ),
    ("Hopper-v5", "Zoo PPO"): (
        *("PPO", 1, 1e6, True),
        {"n_steps": 512, "batch_size": 32, "gae_lambda": 0.99, "gamma": 0.999, "n_epochs": 5, "ent_coef": 0.00229519}
        | {"learning_rate": 9.80828e-05, "max_grad_norm": 0.7, "vf_coef": 0.835671, "policy_kwargs": HOPPER_NETWORK},
    ),
    ("Pendulum-v1", "SBX SAC"): ("SAC", 1, 2e4, False, {"learning_rate": 0.001}),
}
EVALUATE_EVERY = 500  # steps


class Watch(BaseCallback):
    reached, evaluating = False, 0.0

    def _on_step(self):
        if WORK.by_evaluation:
            self.reached = self.num_timesteps % EVALUATE_EVERY == 0 and self.evaluation() >= WORK.score
        elif any(self.locals["dones"]) and len(self.model.ep_info_buffer) == 100:
            self.reached = statistics.fmean(each["r"] for each in self.model.ep_info_buffer) >= WORK.score
        return not self.reached and time.time() - self.evaluating < WORK.deadline

    def evaluation(self):
        began = time.time()
        result = score(self.model, 100)
        self.evaluating += time.time() - began
        return result


torch.set_num_threads(1)  # the faster with networks this small
name, count, steps, normalize, options = SETTINGS[WORK.env, WORK.peer]
envs = copies(count, WORK.seed)
envs = VecNormalize(envs, gamma=options.get("gamma", 0.99)) if normalize else envs
algorithm = getattr(importlib.import_module("sbx" if "SBX" in WORK.peer else "stable_baselines3"), name)
model = algorithm("MlpPolicy", envs, device="cpu", seed=WORK.seed, **options).learn(int(steps), watch := Watch())
report(reached=bool(watch.reached), steps=model.num_timesteps, evaluating=watch.evaluating)
