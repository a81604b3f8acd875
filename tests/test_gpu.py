"""The server on a real GPU. These are skipped where there is none."""

import functools

import pytest
import torch
from gymnasium import spaces

import distac
from distac.config import read_options
from tests import toys
from tests.algorithms.test_learning import ONLY_CONTINUOUS, same_weights, small
from tests.conftest import python

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Pictured(toys.Cue):
    def __init__(self):
        super().__init__(spaces.Box(0, 255, (3, 64, 64), "uint8"))


@pytest.mark.parametrize("algorithm", ["a2c", "q-ac", "reinforce", "ppo", "impala", "sac", "td3", "dqn"])
def test_it_makes_the_same_updates_as_the_processor(train, algorithm):
    env = functools.partial(toys.Walk, continuous=algorithm in ONLY_CONTINUOUS)
    options = {"ship": "rollouts", "steps": 150, "envs_per_worker": 2, "optimizer": "rmsprop"} | small(algorithm)
    options |= {} if algorithm == "reinforce" else {"rollout": 8}
    on_cpu, on_gpu = (train(algorithm, env, device=device, **options) for device in ("cpu", "cuda"))
    assert on_cpu.summary["updates"] == on_gpu.summary["updates"] > 2
    assert same_weights(on_cpu, on_gpu, atol=1e-3)


def test_it_learns_with_memory_and_a_mask(train):
    run = train("ppo", toys.Recall, device="cuda", memory="lstm", envs_per_worker=8, rollout=6, steps=14_000)
    assert distac.evaluate(run.path, episodes=30).mean_return == 1


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_ray_gives_the_server_a_gpu_for_images_and_the_run_goes_on_without_one(train_on_ray, precision):
    run = train_on_ray("impala", Pictured, envs_per_worker=8, steps=8000, precision=precision)
    assert read_options(run.path / "config.yaml")["device"] == "cuda"
    assert distac.evaluate(run.path, episodes=20).mean_return == 1
    resume = "resume", run.path, "--steps=8300", "--local", "--precision=float32"
    assert "Going on from step 8," in python("-m", "distac", *resume, CUDA_VISIBLE_DEVICES="").stdout


def test_a_run_from_the_processor_goes_on_with_a_gpu(train):
    first = train("dqn", toys.Cue, steps=1200, device="cpu")
    later = distac.resume(first.path, steps=2000, device="cuda", local=True, quiet=True)
    assert later.summary["gradient_steps"] > first.summary["gradient_steps"] > 0
    assert distac.evaluate(later.path, episodes=20).mean_return == 1
