"""Your own environment, with a Dict observation and an action mask. It needs no wrapper and no registration.

python examples/custom_environment.py
distac train a3c examples/custom_environment.py:Corridor --steps 20000      # the same, from the command line
"""

import gymnasium
import numpy as np
from gymnasium import spaces

import distac


class Corridor(gymnasium.Env):
    """Walk to the goal. Each step costs a little, and walking into a wall is not allowed."""

    def __init__(self, length=8):
        self.length = length
        self.observation_space = spaces.Dict(position=spaces.Box(0, length - 1, ()), goal=spaces.Box(0, length - 1, ()))
        self.action_space = spaces.Discrete(2)  # left, right

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.choice(self.length, 2, replace=False)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.position += 1 if action else -1
        self.steps += 1
        arrived = bool(self.position == self.goal)
        return self.observe(), 1.0 if arrived else -0.05, arrived, self.steps >= 4 * self.length, {}

    def action_masks(self):
        return [self.position > 0, self.position < self.length - 1]

    def observe(self):
        return {"position": np.array(self.position, np.float32), "goal": np.array(self.goal, np.float32)}


if __name__ == "__main__":
    run = distac.train("a3c", Corridor, steps=20_000)
    print("score:", distac.evaluate(run.path, episodes=50).mean_return)
