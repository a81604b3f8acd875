"""The seconds that Stable-Baselines3 takes to act, evaluate, save and load."""

import statistics
import timeit

import gymnasium
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from timing import WORK, report


def seconds(function, calls):
    function()
    return statistics.median(timeit.repeat(function, number=calls, repeat=5)) / calls


def evaluate():
    envs = make_vec_env(WORK.env, min(32, WORK.episodes), seed=0, env_kwargs={"render_mode": None})
    return sum(evaluate_policy(model, envs, WORK.episodes, return_episode_rewards=True)[1])


torch.set_num_threads(1)
model, file = A2C("MlpPolicy", WORK.env, device="cpu", seed=0).learn(1000), f"{WORK.folder}/model.zip"
observation, _ = gymnasium.make(WORK.env).reset(seed=0)
figures = {
    "act": seconds(lambda: model.predict(observation, deterministic=True), 2000),
    "evaluate, a step": seconds(evaluate, 1) / evaluate(),
    "save": seconds(lambda: model.save(file), 10),
    "load": seconds(lambda: A2C.load(file, device="cpu"), 10),
}
report(**figures)
