import csv
import errno
import json
import os
import struct
from pathlib import Path

import gymnasium
import pytest
from tensorboardX.proto.event_pb2 import Event

import distac
from distac.runs import saved
from tests import toys
from tests.algorithms.test_learning import same_weights
from tests.envs.test_habits import episodes_of

CURVES = {"return", "episode_length", "actor_loss", "critic_loss", "entropy", "explained_variance", "gradient_norm"}
CURVES |= {"lag", "steps_per_second", "reward_per_step"}
SUMMARY = {"steps", "dropped_steps", "updates", "gradient_steps", "episodes", "mean_return", "solved", "mean_lag"}
SUMMARY |= {"steps_per_second", "startup_seconds", "total_seconds", "max_lag", "worker_restarts", "server_restarts"}


def events_of(run):
    (file,) = run.path.glob("events.out.tfevents.*")
    content = file.read_bytes()
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        yield Event.FromString(content[12 : 12 + length])
        content = content[16 + length :]


def test_the_files_of_a_run_agree(train):
    run = train("a3c", toys.Walk, steps=3000)
    assert json.loads((run.path / "summary.json").read_text()) == run.summary
    assert run.summary.keys() >= SUMMARY

    episodes = episodes_of(run)
    assert [int(row["episode"]) for row in episodes] == list(range(1, run.summary["episodes"] + 1))
    assert sum(float(row["return"]) for row in episodes[-100:]) / 100 == pytest.approx(run.summary["mean_return"])

    with (run.path / "metrics.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert int(rows[-1]["steps"]) == run.summary["steps"]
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
    before = {file: file.read_bytes() for file in run.path.iterdir()}
    with pytest.raises(distac.InputError, match="already holds a run"):
        train("a3c", toys.Walk, out=run.path)
    assert before == {file: file.read_bytes() for file in run.path.iterdir()}
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(distac.InputError, match=r"has a file metrics\.csv"):
        train("a3c", toys.Walk, out=tmp_path)
    with pytest.raises(distac.InputError, match="is a file"):
        train("a3c", toys.Walk, out=tmp_path / "metrics.csv/run")


def test_a_full_disk_keeps_the_agent_saved_before(train, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_the_disk(progress):
        if (progress.path / saved.TENSORS).exists():
            kept.append((progress.path / saved.TENSORS).read_bytes())
            monkeypatch.setattr(os, "fsync", full)

    kept = []
    with pytest.raises(OSError, match="No space"):
        train("a3c", toys.Walk, out="run", checkpoint_every=1e-6, callback=fill_the_disk)
    assert distac.load("run").act([0, 0]) in (0, 1)
    assert (Path("run") / saved.TENSORS).read_bytes() == kept[0]
    assert not list(Path("run").glob(".*"))
