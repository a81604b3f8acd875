import functools
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distac.experience.batch import Batch
from distac.experience.replay import Replay
from distac.experience.rollout import join
from distac.experience.statistics import Statistics, moments
from tests.parts import numbered_rollouts

shapes = given(st.integers(1, 6), st.integers(1, 3), st.integers(0, 999))


def true_successors(rollout, successors):
    """By observation: the next one, or None after a termination."""
    rows = zip(*(a[rollout.valid] for a in (rollout.rewards, successors, rollout.terminated)), strict=True)
    return {seen: None if terminated else following for seen, following, terminated in rows}


def found_successors(transitions):
    (seen,), _, rewards, discounts, (following,) = transitions
    assert rewards.tolist() == seen.ravel().tolist()
    rows = zip(seen.ravel().tolist(), following.ravel().tolist(), discounts.tolist(), strict=True)
    return {seen: following if discount else None for seen, following, discount in rows}


@shapes
def test_joined_rollouts_keep_each_steps_successor(length, copies, seed):
    rng = np.random.default_rng(seed)
    pairs = [next(numbered_rollouts(rng, length, copies + n, first=1000 * n)) for n in range(3)]
    expected = {key: value for pair in pairs for key, value in true_successors(*pair).items()}
    batch = Batch.of(join([rollout for rollout, _ in pairs]), 0.9, 1.0)
    assert found_successors(batch.transitions()) == expected


@shapes
def test_replay_keeps_each_steps_successor_as_it_wraps(length, copies, seed):
    rng, expected, replay = np.random.default_rng(seed), {}, None
    streams = [numbered_rollouts(rng, length, copies, first=10_000 * n) for n in range(3)]
    for worker in rng.choice(3, 40, p=[0.8, 0.15, 0.05]):
        rollout, successors = next(streams[worker])
        replay = replay or Replay(2 * length * copies + seed % 30, rollout.tails, rollout.actions[0])
        replay.add(worker, rollout)
        newest = true_successors(rollout, successors)
        expected |= newest
        if newest:
            found = found_successors(replay.sample(1000, rng, 0.9, 1.0, "cpu"))
            assert newest.items() <= found.items() <= expected.items()


@shapes
def test_a_sample_of_several_steps_stops_where_its_episode_does(length, copies, seed):
    rng, successors, replay = np.random.default_rng(seed), {}, None
    for rollout, following in itertools.islice(numbered_rollouts(rng, length, copies), 8):
        replay = replay or Replay(4 * length * copies + seed % 30, rollout.tails, rollout.actions[0])
        replay.add(0, rollout)
        successors |= true_successors(rollout, following)
    (seen,), _, rewards, discounts, (last,) = replay.sample(100, rng, 0.5, 1.0, "cpu", steps=3)
    for row, now in enumerate(seen.ravel().tolist()):
        total, discount = 0, 1
        for _ in range(3):
            if now in successors:  # a step's reward is its observation's number
                total, discount, now = total + discount * now, discount / 2, successors[now]
        assert rewards[row] == total
        assert discounts[row] == (0 if now is None else discount)
        assert now is None or last[row].item() == now


def test_replay_keeps_each_observation_once_in_its_dtype():
    stream = numbered_rollouts(np.random.default_rng(0), 1, 2)
    rollouts = [
        rollout._replace(observations=(rollout.observations[0].astype(np.int16),))
        for rollout, _ in itertools.islice(stream, 200)
    ]
    replay = Replay(1000, [part[0] for part in rollouts[0].observations], rollouts[0].actions[0])
    for rollout in rollouts:
        replay.add(0, rollout)
    stored = replay.observations[0][: replay.written]
    assert stored.dtype == np.int16
    assert len(np.unique(stored)) == len(stored) > 300


@pytest.mark.parametrize("memory", [False, True])
def test_minibatches_use_every_step_once(memory):
    rollout, _ = next(numbered_rollouts(np.random.default_rng(0), 10, 6))
    batch = Batch.of(rollout._replace(state=rollout.rewards[0, :, None].copy() if memory else None), 0.9, 1.0)
    pieces = list(batch.minibatches(18, np.random.default_rng(0), batch.rewards))
    assert len(pieces) == 3
    for piece, (rewards,) in pieces:
        assert torch.equal(piece.observations[0][..., 0].float(), rewards)
        assert not memory or torch.equal(piece.state[:, 0].float(), rewards[0])
    used = torch.cat([rewards[piece.valid.bool()] for piece, (rewards,) in pieces])
    assert sorted(used.tolist()) == sorted(rollout.rewards[rollout.valid])


@given(st.lists(st.integers(1, 20), min_size=1, max_size=6))
def test_merged_statistics_are_those_of_all_the_data(sizes):
    rng = np.random.default_rng(0)
    pieces = [rng.normal([1e4, 0], [1e-3, 5], (size, 2)) for size in sizes]
    each = [Statistics(len(piece), *moments(piece), float(np.mean(piece[:, 1] ** 2))) for piece in pieces]
    merged, whole = functools.reduce(Statistics.merge, each, Statistics.empty(2)), np.concatenate(pieces)
    assert merged.steps == len(whole)
    np.testing.assert_allclose(merged.mean, whole.mean(0))
    np.testing.assert_allclose(merged.variance, whole.var(0), rtol=1e-6)
    assert merged.reward_scale == pytest.approx(np.mean(whole[:, 1] ** 2) ** -0.5)
