"""Checkpoints, and going on from them."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distac
from distac.config import read_options
from distac.experience.replay import Replay
from distac.presets.catalog import find_method
from distac.presets.resolve import Request
from distac.runs.checkpoints import Checkpoint, Checkpoints
from distac.runs.saved import checkpoint_files, read_snapshot
from distac.runtime.driver import Run
from distac.training.roster import Member
from distac.training.server import ParameterServer
from tests import toys
from tests.conftest import python, users_environment
from tests.envs.test_habits import episodes_of
from tests.parts import assemble, numbered_rollouts
from tests.runs.test_folder import check_the_files_agree
from tests.runtime.test_links import Staged
from tests.training.test_server import run_ahead, weights

REPLAY = {"learning_starts": 20, "batch_size": 8, "replay_size": 150, "rollout": 8, "overlap": False}


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        ("a2c", {"lr_decay": "linear", "optimizer": "rmsprop"}),
        ("ppo", {"rollout": 16, "batch_size": 4, "epochs": 2}),
        ("td3", REPLAY),
        ("sac", REPLAY),
        ("dqn", REPLAY | {"target_every": 7}),
    ],
)
def test_a_restored_server_makes_the_same_updates_bit_for_bit(tmp_path, algorithm, options):
    def make():
        return toys.Walk(continuous=algorithm != "dqn")

    job, server, (worker,) = assemble(algorithm, make, hidden=[8], steps=5000, **options)
    checkpoints, reply = Checkpoints(tmp_path), None
    for _ in range(6):
        reply = run_ahead(server, worker, 5, reply)
        checkpoints.write(Checkpoint(server.checkpoint(checkpoints.counters)[1], {}))
    restored = ParameterServer(job, Checkpoints(tmp_path).newest(print).state)
    for each in (server, restored):
        each.join(0, Member(sequence=worker.sequence))
        each.learner.model.tapes.clear()  # a tape rounds differently from torch, so both must take to one together
    before = weights(server)
    for _ in range(10):
        contribution = worker.contribute(reply)
        reply, other = server.receive(contribution)[0], restored.receive(contribution)[0]
    assert not np.array_equal(before, weights(server))
    np.testing.assert_array_equal(weights(server), weights(restored))
    np.testing.assert_equal(tuple(reply), tuple(other))
    keys = ("steps", "updates", "gradient_steps", "episodes", "mean_return", "reward_per_step")
    first, second = ([each.report().totals[key] for key in keys] for each in (server, restored))
    assert first == second


@given(st.integers(0, 1000), st.integers(30, 200), st.lists(st.integers(0, 9), min_size=1, max_size=8))
def test_the_segments_of_replay_add_up_to_the_whole(seed, capacity, stretches):
    rng = np.random.default_rng(seed)
    streams = [numbered_rollouts(rng, 3, 2, first) for first in (0.0, 1e6)]
    example, _ = next(streams[0])
    replay, segments, since = Replay(capacity, example.tails, example.actions[0]), [], (0, [])
    replay.add(0, example)
    for length in stretches:
        for worker in rng.integers(2, size=length):
            replay.add(worker, next(streams[worker])[0])
        segments.append(replay.segment(*since))
        since = replay.written, replay.open_rows()
    segments = [each for each in segments if each["span"][1] > replay.oldest]  # as the older files are removed
    restored = Replay.starting_with(capacity, segments[0])
    for segment in segments:
        restored.restore(segment)
    assert (restored.oldest, restored.written) == (replay.oldest, replay.written)
    ours, theirs = (each.sample(500, np.random.default_rng(0), 0.9, 1, "cpu") for each in (replay, restored))
    assert repr([part[0].tolist() for part in (ours[0], ours[4])]) == repr([theirs[i][0].tolist() for i in (0, 4)])
    assert all(ours[i].equal(theirs[i]) for i in (1, 2, 3))


def test_replay_is_written_once_and_the_folder_stops_growing(tmp_path):
    _, server, (worker,) = assemble("dqn", toys.Walk, hidden=[8], **REPLAY | {"replay_size": 400})
    checkpoints, reply, sizes, counts = Checkpoints(tmp_path), None, {}, []
    for _ in range(30):
        reply = run_ahead(server, worker, 5, reply)
        checkpoints.write(Checkpoint(server.checkpoint(checkpoints.counters)[1], {}))
        sizes |= {file.name: file.stat().st_size for file in tmp_path.glob("checkpoints/replay-*")}
        counts.append(len(list(tmp_path.glob("checkpoints/*"))))
    assert max(sizes.values()) < 1.2 * min(sizes.values())
    assert max(counts[15:]) <= max(counts[:15]) <= 16
    assert len(checkpoint_files(tmp_path)) == 3


def test_a_run_goes_on_with_other_workers_and_fresh_seeds(train):
    first = train("a3c", toys.Walk, steps=2000)
    earlier = episodes_of(first)
    run = distac.resume(first.path, steps=5000, workers=3, quiet=True)
    check_the_files_agree(run)
    episodes = episodes_of(run)
    assert episodes[: len(earlier)] == earlier
    assert len({row["return"] for row in episodes}) == len(episodes)
    assert {row["worker"] for row in episodes[len(earlier) :]} == {"0", "1", "2"}
    assert 5000 <= run.summary["steps"] == read_snapshot(run.path).statistics.steps < 5100
    assert run.summary["seconds"] > first.summary["seconds"]
    assert read_options(run.path / "config.yaml")["workers"] == 3


def test_the_same_command_starts_a_run_and_leaves_a_finished_one_alone(train):
    run = train("a2c", toys.Walk, steps=500, out="run", resume=True)
    before = {file: file.read_bytes() for file in run.path.rglob("*.*")}
    assert train("a2c", toys.Walk, steps=500, out="run", resume=True).summary == run.summary
    assert "is finished" in python("-m", "distac", "resume", "run").stdout
    assert before == {file: file.read_bytes() for file in run.path.rglob("*.*")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": [3]}, "has --hidden"),
        ({"algorithm": "ppo"}, "has --algorithm a2c"),
        ({"env": toys.Cue}, "has --env"),
    ],
)
def test_a_run_cannot_go_on_as_another(train, options, message):
    run = train("a2c", toys.Walk, steps=100)
    with pytest.raises(distac.InputError, match=message):
        distac.resume(run.path, steps=200, **options)
    with pytest.raises(distac.InputError, match="not a run's folder"):
        distac.resume("nowhere")


def test_a_lambda_is_given_again_and_the_callbacks_calls_carry_on(train):
    def level_up(progress):
        progress.call_envs("set_level", level=3.0)
        progress.stop()

    run = train("a2c", lambda: Staged(), steps=2000, callback=level_up)
    with pytest.raises(distac.InputError, match="give it again"):
        distac.resume(run.path)
    assert distac.resume(run.path, env=lambda: Staged(), quiet=True).summary["mean_return"] > 2


def with_three_checkpoints(train, algorithm="a2c", **options):
    run = train(algorithm, toys.Walk, steps=300, hidden=[8], **options)
    for steps in (600, 900):
        run = distac.resume(run.path, steps=steps, quiet=True)
    return run


def cut(file):
    file.write_bytes(file.read_bytes()[:-9])


def alter(file):
    content = bytearray(file.read_bytes())
    content[-9] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [cut, alter])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(train, capsys, damage):
    run = with_three_checkpoints(train)
    newest, *older = checkpoint_files(run.path)
    damage(newest)
    check_the_files_agree(distac.resume(run.path, steps=1200))
    said = capsys.readouterr().out
    assert f"Falling back on {older[0]}" in said
    assert "Going on from step 608." in said
    assert checkpoint_files(run.path)[1:] == older

    for file in checkpoint_files(run.path):
        damage(file)
    with pytest.raises(distac.InputError, match=r"no whole checkpoint.*--init-from"):
        distac.resume(run.path, steps=1500)
    assert len(episodes_of(run)) > run.summary["episodes"]


@pytest.mark.parametrize(("number", "said"), [(3, "Falling back on"), (1, "Replay goes on without")])
def test_damaged_replay_costs_as_little_as_it_can(train, capsys, number, said):
    run = with_three_checkpoints(train, "dqn", **REPLAY | {"replay_size": 5000})
    alter(run.path / f"checkpoints/replay-{number:08}.safetensors")
    for steps in (1200, 1400):
        summary = distac.resume(run.path, steps=steps).summary
        assert summary["gradient_steps"] == int(0.25 * (summary["steps"] - 20))
        assert (said in capsys.readouterr().out) == (steps == 1200)


def test_a_full_disk_keeps_the_checkpoints_from_before(train, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run = with_three_checkpoints(train)
    before = {file: file.read_bytes() for file in run.path.rglob("*.safetensors")}
    with monkeypatch.context() as patch, pytest.raises(distac.RunError, match=r"is full.*distac resume"):
        distac.resume(run.path, steps=1200, callback=lambda _: patch.setattr(os, "fsync", full))
    assert before == {file: file.read_bytes() for file in run.path.rglob("*.safetensors")}
    assert not list(run.path.rglob("*.partial"))
    check_the_files_agree(distac.resume(run.path))


def test_one_process_writes_a_run_and_kill_9_loses_only_what_came_after_the_checkpoint():
    command = [sys.executable, "-m", "distac", "train", "a3c", "tests.toys:Walk", "--local", "--out", "run"]
    command += ["--checkpoint-every", "1", "--delay", "0.0002", "--quiet"]
    with subprocess.Popen(command, env=users_environment()) as process:
        try:
            while not Path("run/agent.safetensors").exists():
                assert process.poll() is None
                time.sleep(0.05)
            with pytest.raises(distac.InputError, match="Another process is writing"):
                distac.resume("run")
            time.sleep(0.4)
        finally:
            process.kill()
    saved, logged = Checkpoints(Path("run")).newest(print).state.counters["ledger"], episodes_of(Run(Path("run"), {}))
    run = distac.resume("run", steps=saved["steps"] + 3000, delay=0, quiet=True)
    check_the_files_agree(run)
    assert episodes_of(run)[: saved["episodes"]] == logged[: saved["episodes"]]


@pytest.mark.parametrize("name", ["a2c", "sac"])
def test_a_run_of_format_1_loads_and_goes_on(name):
    run = shutil.copytree(Path(__file__).parent / "format1" / name, Path("run"))
    expected, agent = json.loads((run / "expected.json").read_text()), distac.load(run)
    observations = np.array(expected["observations"], np.float32)
    np.testing.assert_allclose(agent.act(observations), expected["actions"], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(agent.value(observations), expected["values"], rtol=1e-4)

    before, episodes = json.loads((run / "summary.json").read_text()), episodes_of(Run(run, {}))
    after = distac.resume(run, steps=before["steps"] + 400, quiet=True)
    assert episodes_of(after)[: len(episodes)] == episodes
    assert read_snapshot(run).statistics.steps == after.summary["steps"] > before["steps"]
    assert after.summary["gradient_steps"] > before["gradient_steps"]
    if name == "sac":
        replay = Checkpoints(run).newest(print).state.replay
        assert sum(np.diff(segment["span"]).item() for segment in replay) > after.summary["steps"]


def test_a_preset_does_not_reach_an_option_that_is_newer_than_the_run(monkeypatch):
    monkeypatch.setitem(find_method("sac").settings["defaults"], "n_step", 5)
    old = Request({}, {"resume": True, "out": Path(__file__).parent / "format1/sac"})
    new = Request({}, {"algorithm": "sac", "env": "Pendulum-v1"})
    assert [request.resolve(None)[1].n_step for request in (old, new)] == [1, 5]
