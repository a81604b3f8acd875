"""What taking any space costs.

First, a trivial environment with a small nested observation, beside a flat one. Then CartPole, beside the same run
with the general code that is on the path of each step replaced by lines that only fit CartPole.
"""

import contextlib
import statistics
import tempfile
from unittest import mock

import gymnasium
import numpy as np
from common import print_row, steps_per_second
from gymnasium import spaces

import distac

VECTOR = np.zeros(3, np.float32)


class Flat(gymnasium.Env):
    observation_space, observation = spaces.Box(-1, 1, (12,)), np.zeros(12, np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation, {}

    def step(self, action):
        self.steps += 1
        return self.observation, 1.0, self.steps == 100, False, {}


class Nested(Flat):
    box = spaces.Box(-1, 1, (3,))
    observation_space = spaces.Dict(arm=spaces.Dict(position=box, speed=box), goal=box, mode=spaces.Discrete(3))
    observation = {"arm": {"position": VECTOR, "speed": VECTOR}, "goal": VECTOR, "mode": 1}  # noqa: RUF012


def only_for_cartpole():
    from distac.nets.distributions import Categorical

    def step(model, observations, state):
        return Categorical(model.actor.dense(observations[0]).view(-1, 1, 2)), None

    patches = contextlib.ExitStack()
    for name, replacement in {
        "distac.envs.observations.ObservationLayout.pack": lambda _, observations, count: (observations,),
        "distac.envs.actions.ActionLayout.stacked": lambda _, actions: actions[:, 0],
        "distac.nets.model.Model.step": step,
    }.items():
        patches.enter_context(mock.patch(name, replacement))
    return patches


def cartpole(copies, context):
    with context, tempfile.TemporaryDirectory() as out:
        work = {"workers": 2, "envs_per_worker": copies, "rollout": 16, "normalize": False, "actor_lr": 0, "seed": 0}
        run = distac.train("a3c", "CartPole-v1", local=True, quiet=True, seconds=1, out=out, **work)
        return run.summary["steps_per_second"]


def compare(name, pairs):
    medians = map(statistics.median, zip(*pairs, strict=True))
    print_row(name, *(f"{each:,.0f}" for each in medians), f"{statistics.median(b / a for a, b in pairs):.0%}")


if __name__ == "__main__":
    for copies in (1, 16):
        work = "--workers", 2, "--envs-per-worker", copies
        pairs = [
            [steps_per_second("a3c", f"{__file__}:{env}", *work, seconds=2) for env in ("Flat", "Nested")]
            for _ in range(3)
        ]
        compare(f"flat, then nested; {copies} a worker", pairs)
    for copies in (32, 128):
        pairs = [(cartpole(copies, only_for_cartpole()), cartpole(copies, contextlib.nullcontext())) for _ in range(7)]
        compare(f"CartPole's own lines, then the general ones; {copies} a worker", pairs)
