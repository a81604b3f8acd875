import csv
import itertools
import json
import struct

import gymnasium
import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import distac
from tests import toys
from tests.algorithms.test_learning import same_weights
from tests.envs.test_habits import episodes_of

CURVES = {"return", "episode_length", "actor_loss", "critic_loss", "entropy", "explained_variance", "gradient_norm"}
CURVES |= {"lag", "steps_per_second", "reward_per_step"}
SUMMARY = {"steps", "dropped_steps", "updates", "gradient_steps", "episodes", "mean_return", "solved", "mean_lag"}
SUMMARY |= {"steps_per_second", "startup_seconds", "total_seconds", "max_lag", "worker_restarts", "server_restarts"}


def events_of(run):
    content = b"".join(file.read_bytes() for file in sorted(run.path.glob("events.out.tfevents.*")))
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        yield Event.FromString(content[12 : 12 + length])
        content = content[16 + length :]


def test_the_files_of_a_run_agree(train):
    check_the_files_agree(train("a3c", toys.Walk, steps=3000))


def check_the_files_agree(run):
    assert json.loads((run.path / "summary.json").read_text()) == run.summary
    assert run.summary.keys() >= SUMMARY

    episodes = episodes_of(run)
    assert [int(row["episode"]) for row in episodes] == list(range(1, run.summary["episodes"] + 1))
    assert sum(float(row["return"]) for row in episodes[-100:]) / 100 == pytest.approx(run.summary["mean_return"])

    with (run.path / "metrics.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert int(rows[-1]["steps"]) == run.summary["steps"]
    assert all(int(a["steps"]) < int(b["steps"]) for a, b in itertools.pairwise(rows))
    assert sum(bool(event.summary.value) for event in events_of(run)) == len(rows)
    found = {(event.step, value.tag): value.simple_value for event in events_of(run) for value in event.summary.value}
    assert {tag for _, tag in found} == CURVES
    assert found == pytest.approx({(int(r["steps"]), tag): float(r[tag]) for r in rows for tag in CURVES if r[tag]})


@pytest.mark.parametrize(("algorithm", "env"), [("a2c", "CartPole-v1"), ("ppo", toys.Walk)])
def test_a_runs_config_repeats_it(train, algorithm, env):
    run = train(algorithm, env, steps=1500, seed=7, hidden=[9], wrappers=[gymnasium.wrappers.OrderEnforcing])
    again = distac.train(config=run.path / "config.yaml")
    assert again.path != run.path
    assert (again.path / "config.yaml").read_text() == (run.path / "config.yaml").read_text()
    assert same_weights(run, again)


def test_a_folder_with_a_run_or_a_users_file_is_left_alone(train, tmp_path):
    run = train("a3c", toys.Walk, steps=100)
    before = {file: file.read_bytes() for file in run.path.rglob("*.*")}
    with pytest.raises(distac.InputError, match=r"already holds a run.*--resume"):
        train("a3c", toys.Walk, out=run.path)
    assert before == {file: file.read_bytes() for file in run.path.rglob("*.*")}
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(distac.InputError, match=r"has a file metrics\.csv"):
        train("a3c", toys.Walk, out=tmp_path)
    with pytest.raises(distac.InputError, match="is a file"):
        train("a3c", toys.Walk, out=tmp_path / "metrics.csv/run")


def test_each_run_ends_with_a_picture(train):
    run = train("a3c", toys.Walk, steps=2000, eval_every=500)
    picture = np.asarray(Image.open(run.path / "curves.png").convert("RGB"))
    first_colour = (picture == (31, 119, 180)).all(-1)
    assert all(panel.sum() > 50 for panel in np.array_split(first_colour, 3, axis=1))
