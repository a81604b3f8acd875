"""One suite over the three links: a direct call, a Unix socket, and a Ray call."""

import json
import sys
from pathlib import Path

import gymnasium
import psutil
import pytest

import distac
from distac.config import read_options
from distac.machine import keep_to_own_core
from tests import toys
from tests.algorithms.test_learning import same_weights
from tests.envs.test_habits import episodes_of


@pytest.fixture(params=["direct", "socket", "ray"])
def linked(request, train):
    if request.param == "direct":
        return train
    train_on_ray, link = request.getfixturevalue("train_on_ray"), "ray" if request.param == "ray" else "auto"
    return lambda algorithm, env, **options: train_on_ray(algorithm, env, link=link, **options)


def test_in_step_gives_the_same_weights_over_each(linked, train):
    options = {"steps": 3000, "hidden": [200, 200]}  # large enough for Ray's object store
    run = linked("a2c", "CartPole-v1", **options)
    assert same_weights(run, train("a2c", "CartPole-v1", **options))
    assert run.summary["max_lag"] == 0


def test_large_rollouts_are_whole_while_the_server_overlaps(train_on_ray, train):
    def wide():
        return toys.Cue(gymnasium.spaces.Box(-1, 1, (700,)))

    options = {"rollout": 64, "steps": 1500, "overlap": True, "epochs": 4, "batch_size": 16}
    assert same_weights(train_on_ray("ppo", wide, **options), train("ppo", wide, **options))


class Staged(toys.Cue):
    level = 1.0

    def set_level(self, level):
        self.level = level

    def begin(self):
        self.reward = self.level
        return super().begin()


def test_a_quorum_learns_while_a_callback_steers_and_stops_it(linked):
    def steer(progress):
        assert progress.config["quorum"] == 2
        seen.append(progress.metrics["steps"])
        if len(seen) == 1:
            progress.call_envs("set_level", level=3.0)
        if progress.metrics["return"] > 2.9:
            progress.stop()

    seen = []
    run = linked("a3c", Staged, workers=3, quorum=2, callback=steer)
    assert run.summary["outcome"] == "stopped"
    assert seen == sorted(set(seen))
    assert 0 < run.summary["max_lag"] <= 16
    assert {row["worker"] for row in episodes_of(run) if row["return"] == "3.0"} == {"0", "1", "2"}


def test_an_environment_that_always_raises_shows_its_traceback_once(linked):
    with pytest.raises(distac.RunError, match=r"(?s)Worker 0 failed.*toys.py.*the simulator broke") as caught:
        linked("a2c", toys.Faulty, env_kwargs={"fault": "raise", "at": 1}, workers=1, out="run")
    assert str(caught.value).count("Traceback") == 1
    restarts = json.loads(Path("run/summary.json").read_text())["worker_restarts"]
    assert restarts == (0 if read_options("run/config.yaml")["local"] else 2)
    assert distac.load("run").act([0, 0]) in (0, 1)


def test_a_nan_is_no_cause_for_a_restart(train_on_ray):
    with pytest.raises(distac.RunError, match="is NaN"):
        train_on_ray("a3c", toys.Faulty, env_kwargs={"fault": "observation"}, workers=1, out="run")
    assert json.loads(Path("run/summary.json").read_text())["worker_restarts"] == 0


def test_a_failing_server_ends_the_run(train_on_ray):
    with pytest.raises(distac.RunError, match="gradients in a row were not finite"):
        train_on_ray("a2c", toys.Steady, env_kwargs={"reward": 1e30}, normalize=False, out="run")
    assert distac.load("run").act([0]) in (0, 1)


def test_the_actors_show_under_their_names_and_a_seconds_budget_holds(train_on_ray):
    def look(progress):
        if not names:
            names.extend(child.cmdline()[0] for child in psutil.Process().children(True) if child.status() != "zombie")

    names = []
    summary = train_on_ray("a3c", toys.Walk, seconds=0.5, callback=look).summary
    assert sum(name.startswith("ray::Worker") for name in names) >= 2
    assert any(name.startswith("ray::ParameterServer") for name in names)
    assert summary["outcome"] == "finished"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tie a thread to a core")
@pytest.mark.parametrize(("workers", "kept"), [(2, [[5]]), (3, []), (1, [])])
def test_a_worker_keeps_to_a_core_only_if_each_has_exactly_one(monkeypatch, workers, kept):
    asked = []
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {5, 2})
    monkeypatch.setattr("os.sched_setaffinity", lambda _, cores: asked.append(cores))
    keep_to_own_core(workers - 1, workers)
    assert asked == kept
