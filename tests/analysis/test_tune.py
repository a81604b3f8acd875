import csv

import pytest

import distac
from distac.analysis.search_space import Range, search_space
from distac.analysis.tune import tune
from distac.config import read_options
from distac.presets.resolve import Request
from tests import toys


def trials_of(best):
    with best.with_name("trials.csv").open() as stream:
        return list(csv.DictReader(stream))


def test_a_search_beats_poor_defaults_stops_poor_trials_and_writes_a_config(train):
    options = {"algorithm": "a2c", "env": toys.Aim, "steps": 800, "workers": 1, "seed": 0, "hidden": [8]}
    best = tune(**options, actor_lr=1e-6, space={"actor_lr": "1e-5..0.05"}, trials=14, local=True)
    trials = trials_of(best)
    assert {row["outcome"] for row in trials} == {"finished", "stopped early"}
    winner = max((row for row in trials if row["score"]), key=lambda row: float(row["score"]))
    assert float(winner["score"]) > float(trials[0]["score"]) + 0.1
    written = read_options(best)
    assert (written["actor_lr"], written["hidden"], "seed" in written) == (float(winner["actor_lr"]), [8], False)
    assert distac.evaluate(train(None, None, config=best, workers=1)).mean_return > float(trials[0]["score"]) + 0.1


def test_trials_run_side_by_side_on_ray_and_one_that_fails_loses_only_itself(shared_ray):
    space = {"env_kwargs": [{"fault": "exit"}]}
    options = {"algorithm": "a2c", "env": toys.Faulty, "env_kwargs": {"fault": "exit", "at": -1}, "steps": 400}
    trials = trials_of(tune(**options, space=space, trials=2, parallel=2, goal="speed"))
    assert sorted((row["trial"], row["outcome"]) for row in trials) == [("0", "finished"), ("1", "failed")]


def test_the_space_suits_the_algorithm():
    def space(algorithm, asked=None, **given):
        return search_space(Request({}, {"algorithm": algorithm, "env": "CartPole-v1"} | given), asked or {})

    assert not {"actor_lr", "rollout", "gae_lambda"} & space("dqn").keys()
    assert not {"critic_lr", "rollout"} & space("reinforce").keys()
    assert "gae_lambda" in space("a2c").keys() - space("td-ac").keys()
    assert "gamma" not in space("ppo", gamma=0.9)
    assert space("ppo", {"epochs": "2..8"})["epochs"] == Range(2, 8)
    for asked, message in (
        ({"epoch": [1]}, "--epochs"),
        ({"gamma": "0.5..2"}, "at most 1"),
        ({"clip": 3}, "LOW..HIGH"),
    ):
        with pytest.raises(distac.InputError, match=message):
            space("ppo", asked)
