"""Environments that cost almost nothing, so that a library's handling of their spaces is what is timed."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Wide(gymnasium.Env):
    observation_space, action_space = spaces.Box(-1, 1, (1000,)), spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.seen = 0, self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        self.steps += 1
        return self.seen, float(action == 0), self.steps == 200, False, {}


class Keyed(Wide):
    observation_space = spaces.Dict(
        position=spaces.Box(-1, 1, (6,)), goal=spaces.Box(-1, 1, (3,)), mode=spaces.Discrete(3)
    )


class Masked(Wide):
    observation_space = spaces.Box(-1, 1, (12,))

    def action_masks(self):
        return np.arange(6) != self.steps % 6
