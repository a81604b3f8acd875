"""Copies whose episodes have a fixed length are moved out of step."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from tests import toys
from tests.parts import assemble


class Clock(toys.Toy):
    """Shows the step, and may end at the 40th."""

    observation_space = spaces.Box(0, 40, (1,))

    def __init__(self, ending=None):
        self.ending = ending

    def advance(self, action):
        over = self.t == 40
        return np.float32([self.t]), 1.0, over and self.ending == "terminated", over and self.ending == "truncated"


def collected(env, rollouts, algorithm="a2c", **options):
    """Each worker's rollouts and tallies."""
    _, _, workers = assemble(algorithm, env, **{"workers": 2, "envs_per_worker": 4, "rollout": 10} | options)
    return [[worker.collector.collect(0) for _ in range(rollouts)] for worker in workers]


def clocks(workers):
    return [rollouts[-1][0].observations[0][0, :, 0].tolist() for rollouts in workers]


def limited():
    return TimeLimit(Clock(), 40)


@pytest.mark.parametrize(
    ("env", "rollouts"), [(limited, 5), (lambda: Clock("truncated"), 9), (lambda: Clock("terminated"), 9)]
)
def test_the_copies_cover_the_episode_evenly_and_only_whole_ones_count(env, rollouts):
    assert clocks(collected(env, rollouts)) == [[0, 30, 20, 10], [35, 25, 15, 5]]
    workers = collected(env, 20)
    assert clocks(workers) == [[30, 20, 10, 0], [25, 15, 5, 35]]
    tallies = [tally for each in workers for _, tally in each]
    assert {pair for tally in tallies for pair in zip(*tally.episodes[:2], strict=True)} == {(40, 40)}
    assert sum(tally.steps for tally in tallies) == 20 * 10 * 8


def test_a_cut_is_learned_from_as_a_time_limit():
    for rollouts in collected(limited, 10, envs_per_worker=16):
        for rollout, _ in rollouts:
            assert not rollout.terminated.any()
            assert rollout.tails[0].tolist() == (rollout.observations[0] + 1)[rollout.tail_mask()].tolist()


@pytest.mark.parametrize("options", [{"spread": False}, {"algorithm": "dqn"}, {"rollout": 40}])
def test_they_stay_in_step_if_told_to_or_where_that_does_no_harm(options):
    assert clocks(collected(limited, 9, **options)) == [[0] * 4] * 2


def test_episodes_that_end_by_themselves_are_not_cut():
    (rollouts,) = collected(lambda: gymnasium.make("CartPole-v1"), 60, workers=1, envs_per_worker=32)
    assert not any(rollout.truncated.any() for rollout, _ in rollouts)


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_each_backend_restarts_only_the_copy_that_is_cut(backend):
    (((rollout, tally), *_),) = collected("Pendulum-v1", 1, workers=1, rollout=199, env_backend=backend)
    assert np.argwhere(rollout.truncated).tolist() == [[49, 1], [99, 2], [149, 3]]
    assert rollout.valid.all()
    assert tally.episodes.returns == []
    # The angle follows from the one before and the speed, but for a restart.
    cosine, sine, speed = np.moveaxis(rollout.observations[0], -1, 0)
    turn = np.angle((cosine + 1j * sine)[1:] / (cosine + 1j * sine)[:-1])
    assert np.array_equal(np.abs(turn - 0.05 * speed[1:]) > 1e-4, rollout.truncated[:-1])
