"""What people's environments really do."""

import csv
import functools
import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import distac
from distac.runs.saved import read_snapshot
from tests import toys
from tests.algorithms.test_learning import same_weights
from tests.conftest import python
from tests.parts import assemble


def episodes_of(run):
    with (run.path / "episodes.csv").open() as stream:
        return list(csv.DictReader(stream))


def test_an_array_changed_in_place_gives_the_same_run(train):
    runs = [train("a2c", toys.Walk, env_kwargs={"in_place": each}, steps=500) for each in (False, True)]
    assert same_weights(*runs)


def test_badly_scaled_inputs_learn_and_score_the_same_in_a_new_process(train):
    run = train("a3c", toys.BadlyScaled, steps=4000)
    assert run.summary["mean_return"] > 4500
    assert json.loads(python("-m", "distac", "eval", run.path, "--json").stdout)["returns"] == [5000] * 10


@pytest.mark.parametrize("reward", [np.float32(2), np.array([2.0]), np.array(2), 2])
def test_loose_rewards_and_observations_out_of_bounds(train, reward):
    env = functools.partial(toys.Cue, cues=[np.array([1.2]), [-1.1]], reward=reward)
    assert train("a3c", env, steps=3000).summary["mean_return"] > 1.8


def test_returns_are_raw_when_rewards_are_clipped(train):
    run = train("a2c", toys.Steady, env_kwargs={"reward": 30.0}, clip_rewards=True, rollout=3, steps=300)
    assert {(row["return"], row["length"]) for row in episodes_of(run)} == {("150.0", "5")}
    assert read_snapshot(run.path).statistics.return_square < 25


@pytest.mark.parametrize("backend", ["gymnasium", "vector", "envpool"])
def test_no_two_copies_share_a_seed(backend):
    firsts = []
    for seed in (1, 2):
        _, _, workers = assemble("a2c", "CartPole-v1", workers=3, envs_per_worker=4, env_backend=backend, seed=seed)
        firsts += [worker.envs.first[0] for worker in workers]
    assert len(np.unique(np.concatenate(firsts))) == 2 * 3 * 4 * 4


def test_an_environment_that_draws_from_numpys_global_generator_repeats(train):
    class Careless(toys.Toy):
        def advance(self, action):
            return np.float32([np.random.uniform()]), np.random.uniform(), False, False

    np.random.seed(5)
    assert same_weights(*(train("a2c", Careless, steps=200) for _ in range(2)))
    assert np.random.uniform() == np.random.RandomState(5).uniform()


@pytest.mark.parametrize("source", ["info", "method", "observation"])
def test_masks_from_each_source(train, source):
    run = train("a3c", toys.Masked, env_kwargs={"source": source}, envs_per_worker=8, steps=8000)
    assert distac.evaluate(run.path).mean_return == 4
    agent, env = distac.load(run.path), toys.Masked(source)
    for seed in range(30):
        observation, _ = env.reset(seed=seed)
        mask = None if source == "observation" else env.mask
        assert env.mask[agent.act(observation, deterministic=False, mask=mask)]
        assert not agent.probabilities(observation, mask)[env.mask == 0].any()


def test_a_mask_in_stacked_observations_is_the_newest(train):
    assert train("a3c", lambda: toys.Masked("observation"), frame_stack=3, steps=500).summary["updates"] > 0


def test_a_mask_that_allows_nothing(train):
    class Stuck(toys.Toy):
        def info(self):
            return {"action_mask": [self.t < 3, False]}

    with pytest.raises(distac.RunError, match="allows no action"):
        train("a3c", Stuck)


@pytest.mark.parametrize(("fault", "words"), [("observation", r"observation\[1\] is NaN"), ("reward", "reward is inf")])
def test_a_value_that_is_not_finite_ends_the_run_and_keeps_the_weights(train, tmp_path, fault, words):
    with pytest.raises(distac.RunError, match=rf"tests.toys:Faulty, the {words}, at step 40 "):
        train("a2c", toys.Faulty, env_kwargs={"fault": fault}, rollout=6, out="run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["outcome"], summary["updates"]) == ("failed", 6)
    assert np.isfinite(distac.load("run").value(np.zeros(2)))


def test_an_observation_outside_its_discrete_space(train):
    with pytest.raises(distac.RunError, match="observation is 7, which is outside its space"):
        train("a3c", lambda: toys.Cue(spaces.Discrete(3), cues=[0, 7]))


@pytest.mark.parametrize("cue", [np.zeros(2), 0.5, np.zeros((3, 2))])
def test_an_observation_of_the_wrong_shape(train, cue):
    with pytest.raises(distac.InputError, match="observation has shape"):
        train("a3c", lambda: toys.Cue(spaces.Box(-1, 1, (2, 3)), cues=[cue, cue]))


class OldStep(toys.Toy):
    def step(self, action):
        return toys.ZERO, 0.0, False, {}


class OldReset(toys.Toy):
    def reset(self):
        return toys.ZERO


@pytest.mark.parametrize("env", [OldStep, OldReset, lambda: gymnasium.wrappers.TimeLimit(OldStep(), 5)])
def test_the_old_gym_api_is_named_and_leaves_no_folder(train, tmp_path, env):
    with pytest.raises(distac.InputError, match=r"old Gym API.*five values"):
        train("a3c", env, out="run")
    assert not (tmp_path / "run").exists()


def test_episodes_that_never_end(train, capsys):
    run = train("a3c", toys.Toy, steps=500, quiet=False)
    assert "reward per step 1," in capsys.readouterr().out
    with pytest.warns(UserWarning, match="2 episodes .* limit of 300 steps"):
        result = distac.evaluate(run.path, episodes=2, max_steps=300)
    assert (result.returns, result.unfinished) == ([300, 300], 2)


def test_numbers_in_the_last_info_are_logged(train):
    class Reporting(toys.Steady):
        def info(self):
            return {"=score": np.int64(self.t), "is_success": True}

    run = train("a2c", Reporting, log_info=["=score", "is_success", "absent"], steps=100)
    found = {(row["info/=score"], row["info/is_success"], row["info/absent"]) for row in episodes_of(run)}
    assert found == {("5.0", "1.0", "nan")}
    assert "info/is_success" in (run.path / "metrics.csv").read_text()


def test_one_object_for_all_copies_is_refused(train):
    env = toys.Toy()
    with pytest.raises(distac.InputError, match="not a made one"):
        train("a3c", env)
    with pytest.raises(distac.InputError, match="same object twice"):
        train("a3c", lambda: env, envs_per_worker=2)
