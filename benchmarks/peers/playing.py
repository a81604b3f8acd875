"""Stable-Baselines3's copies of the environment, and a model's score on them."""

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from timing import WORK


def copies(count, seed=None):
    return make_vec_env(WORK.env, count, seed, env_kwargs={"render_mode": None})


def score(model, episodes):
    return float(evaluate_policy(model, copies(min(episodes, 100), 10_000), episodes)[0])
