"""Evaluation during training, and films."""

import json
import time
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest

import distac
from distac.runs.curves import read_table
from distac.runs.folder import read_failures
from tests import toys
from tests.algorithms.test_learning import same_weights
from tests.conftest import ROOT, python
from tests.envs.test_habits import episodes_of


class Turning(toys.Cue):
    """The workers' copies can be told to reward the other action. The evaluator's never are."""

    turned = False

    def turn(self):
        self.turned = True

    def advance(self, action):
        return super().advance(1 - action if self.turned else action)


def test_the_best_agent_is_kept_across_a_resume_and_training_is_unchanged(train):
    run = train("a2c", Turning, steps=2000, eval_every=500)
    assert same_weights(run, train("a2c", Turning, steps=2000))
    run = distac.resume(run, steps=12_000, quiet=True, callback=lambda progress: progress.call_envs("turn"))
    table = read_table(run.path / "evaluations.csv")
    assert (table["steps"] // 500).tolist() == list(range(1, 25))
    assert run.summary["best"]["return"] == table["return"].max() == 1
    assert distac.evaluate(distac.load(run, best=True), episodes=20).mean_return == 1
    assert distac.evaluate(run, episodes=20).mean_return < 0.8
    result = json.loads(python("-m", "distac", "eval", run.path, "--best", "--json").stdout)
    assert (result["mean_return"], result["interval"]) == (1, [1, 1])
    with pytest.raises(distac.InputError, match="--eval-every"):
        distac.load(train("a2c", Turning, steps=10), best=True)


class SlowToEvaluate(toys.Cue):
    def __init__(self, index):
        super().__init__()
        if index == 1:  # the first number after the worker's
            if not Path("failed").exists():
                Path("failed").touch()
                raise OSError("not this time")
            time.sleep(1)
            Path("evaluated").touch()


def test_on_ray_a_slow_or_failing_evaluation_holds_up_no_worker(train_on_ray):
    def stop_after_one(progress):
        if Path("evaluated").exists():
            progress.stop()

    run = train_on_ray("a3c", SlowToEvaluate, workers=1, eval_every=100, delay=0.001, callback=stop_after_one)
    table = read_table(run.path / "evaluations.csv")
    assert (table["steps"][-1], table["return"][-1]) == (run.summary["steps"], 1)
    assert [failure["who"] for failure in read_failures(run.path)] == ["evaluator"]
    assert np.diff([float(row["seconds"]) for row in episodes_of(run)]).max() < 1


@pytest.mark.parametrize(("name", "stride"), [("film.mp4", 1), ("new/film.gif", 2)])
def test_the_first_episode_is_filmed_and_the_score_is_the_same(monkeypatch, name, stride):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    run, options = ROOT / "tests/runs/format1/a2c", {"episodes": 3, "max_steps": 20, "deterministic": False}
    with pytest.warns(UserWarning, match="unfinished"):
        result = distac.evaluate(run, video=name, **options)
        assert result == distac.evaluate(run, **options)
    frames = imageio.mimread(name)
    assert (len(frames), frames[0].shape[:2]) == (1 + result.lengths[0] // stride, (400, 600))
    assert (frames[0] != frames[-1]).any()


def test_a_window_is_asked_for_and_what_cannot_draw_is_refused(train):
    class Drawn(toys.Steady):
        def __init__(self, render_mode=None):
            super().__init__()
            modes.append(render_mode)

    modes, run = [], train("a2c", toys.Steady, steps=10)
    assert distac.evaluate(run, Drawn, render=True).mean_return == 5
    assert modes == ["human"]
    with pytest.raises(distac.InputError, match="must take the argument render_mode"):
        distac.evaluate(run, video="film.gif")
    with pytest.raises(distac.InputError, match=r"\.mp4 or \.gif"):
        distac.evaluate(run, video="film.avi")
