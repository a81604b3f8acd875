"""What every method must do."""

import functools

import numpy as np
import pytest
from gymnasium import spaces

import distac
from distac.presets.catalog import names
from distac.runs.saved import read_snapshot
from tests import toys

REPLAY, ONLY_CONTINUOUS = ("sac", "td3", "dqn"), ("sac", "td3")


def small(algorithm):
    return {"hidden": [16], "learning_starts": 50, "batch_size": 32} if algorithm in REPLAY else {}


def same_weights(one, other, **tolerance):
    one, other = read_snapshot(one).weights, read_snapshot(other).weights
    compare = functools.partial(np.allclose, **tolerance) if tolerance else np.array_equal
    return one.keys() == other.keys() and all(compare(one[name], other[name]) for name in one)


@pytest.mark.parametrize("algorithm", [name for name in names() if name not in ONLY_CONTINUOUS])
def test_learns_discrete_actions_on_defaults(train, algorithm):
    run = train(algorithm, toys.Cue, steps=2000 if algorithm in (*REPLAY, "reinforce") else 5000)
    assert distac.evaluate(run.path, episodes=20).mean_return == 1


@pytest.mark.parametrize("algorithm", [name for name in names() if name != "dqn"])
def test_learns_continuous_actions_on_defaults(train, algorithm):
    env = functools.partial(toys.Aim, spaces.Box(100, 200, (1,)), [170])
    run = train(algorithm, env, steps={"sac": 1600, "td3": 1600, "reinforce": 4000}.get(algorithm, 12_000))
    assert distac.load(run.path).act(toys.ZERO)[0] == pytest.approx(170, abs=7)


@pytest.mark.parametrize("algorithm", [name for name in names() if name != "reinforce"])
@pytest.mark.parametrize(("env", "first", "value"), [(toys.Steady, toys.ZERO, 10), (toys.Countdown, 0, 4.095)])
def test_truncation_bootstraps_and_termination_does_not(train, algorithm, env, first, value):
    options = {"steps": 12_000, "rollout": 7, "envs_per_worker": 3, "critic_lr": 0.01, "hidden": [16]}
    if algorithm in REPLAY:
        options |= small(algorithm) | {"steps": 700, "updates_per_step": 1}
        options |= {"target_every": 5} if algorithm == "dqn" else {"tau": 0.3}
        options |= {"temperature": 1e-6} if algorithm == "sac" else {}
    options |= {"epochs": 1} if algorithm == "ppo" else {}
    env = functools.partial(env, continuous=algorithm in ONLY_CONTINUOUS)
    run = train(algorithm, env, gamma=0.9, lr_decay="linear", **options)
    assert distac.load(run.path).value(first) == pytest.approx(value, rel=0.03)


@pytest.mark.parametrize("algorithm", names())
def test_in_step_it_repeats_bit_for_bit_on_ray_and_locally(train, train_on_ray, algorithm):
    env = functools.partial(toys.Walk, continuous=algorithm in ONLY_CONTINUOUS)
    options = {"quorum": "all", "steps": 300, "envs_per_worker": 2} | small(algorithm)
    options |= {} if algorithm == "reinforce" else {"rollout": 8}
    local, on_ray = train(algorithm, env, **options), train_on_ray(algorithm, env, **options)
    assert on_ray.summary["updates"] == local.summary["updates"] > 5
    assert same_weights(local, on_ray)
    assert not same_weights(local, train(algorithm, env, **options | {"seed": 1}))


def test_shipping_rollouts_makes_the_same_updates(train):
    gradients, rollouts = (train("a2c", toys.Walk, steps=300, ship=ship) for ship in ("gradients", "rollouts"))
    assert gradients.summary["updates"] == rollouts.summary["updates"] > 5
    assert same_weights(gradients, rollouts, atol=1e-5)


@pytest.mark.parametrize("algorithm", [name for name in names() if name not in ONLY_CONTINUOUS])
def test_no_masked_action_is_sent(train, algorithm):
    run = train(algorithm, toys.Masked, steps=1200, **small(algorithm))
    assert run.summary["updates"] > 0
    for deterministic in (True, False):
        assert distac.evaluate(run.path, episodes=20, deterministic=deterministic).lengths == [4] * 20


@pytest.mark.parametrize(
    ("algorithm", "memory"), [("a3c", "lstm"), ("a3c", "gru"), ("ppo", "lstm"), ("impala", "gru"), ("reinforce", "gru")]
)
def test_learns_with_memory_and_a_mask(train, algorithm, memory):
    options = {} if algorithm == "reinforce" else {"rollout": 6}  # episodes span rollouts
    run = train(algorithm, toys.Recall, memory=memory, envs_per_worker=8, steps=14_000, **options)
    assert distac.evaluate(run.path, episodes=30).mean_return == 1


def test_stacked_frames_stand_in_for_memory(train):
    run = train("a3c", toys.Recall, frame_stack=4, envs_per_worker=8, steps=12_000)
    assert distac.evaluate(run.path, episodes=30).mean_return == 1
