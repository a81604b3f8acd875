"""Tiny environments whose right answers are known."""

import copy
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

UNIT = spaces.Box(-1, 1, (1,), np.float32)
ZERO = np.zeros(1, np.float32)


class Toy(gymnasium.Env):
    observation_space = UNIT
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.begin(), self.info()

    def step(self, action):
        assert action in self.action_space, f"{action!r} is not in {self.action_space}"
        self.t += 1
        return *self.advance(action), self.info()

    def begin(self):
        return ZERO

    def advance(self, action):
        return ZERO, 1.0, False, False

    def info(self):
        return {}


class Steady(Toy):
    """One state and a reward at every step, cut after five."""

    def __init__(self, continuous=False, reward=1.0):
        self.action_space, self.reward = UNIT if continuous else spaces.Discrete(2), reward

    def advance(self, action):
        return ZERO, self.reward, False, self.t == 5


class Countdown(Steady):
    """The same, but it terminates, and the observation shows the step."""

    observation_space = spaces.Discrete(6)

    def begin(self):
        return 0

    def advance(self, action):
        return self.t, self.reward, self.t == 5, False


class Cue(Toy):
    """One of two observations shows which action is rewarded."""

    def __init__(self, space=UNIT, cues=None, reward=1.0):
        self.observation_space, self.reward = copy.deepcopy(space), reward
        self.observation_space.seed(1)
        self.cues = cues or [self.observation_space.sample()]
        while len(self.cues) < 2:
            if repr(other := self.observation_space.sample()) != repr(self.cues[0]):
                self.cues.append(other)

    def begin(self):
        self.cue = self.np_random.integers(2)
        return self.cues[self.cue]

    def advance(self, action):
        return self.cues[0], self.reward * (action == self.cue), True, False


class BadlyScaled(Cue):
    """The cue is in a column near 1e-3, beside noise near 1e4."""

    def __init__(self):
        super().__init__(spaces.Box(-np.inf, np.inf, (2,), np.float64), reward=5000.0)

    def begin(self):
        self.cue = self.np_random.integers(2)
        return np.array([1e4 + 100 * self.np_random.normal(), 1e-3 * (1 + self.cue)])


class Aim(Toy):
    """One step, rewarded by minus the distance from the best action."""

    def __init__(self, space=UNIT, best=(0.5,)):
        self.action_space, self.best = space, best

    def miss(self, action):
        flat, best = (spaces.flatten(self.action_space, each).astype(float) for each in (action, self.best))
        box = spaces.flatten_space(self.action_space)
        span = box.high.astype(float) - box.low
        return float(np.abs((flat - best) / np.where(span < 1e6, span, 10)).sum())

    def advance(self, action):
        return ZERO, -self.miss(action), True, False


class Masked(Toy):
    """Of five actions, two are allowed at random. The higher one is rewarded, and a forbidden one is an error."""

    action_space = spaces.Discrete(5)

    def __init__(self, source="info"):
        self.source = source
        flags = spaces.MultiBinary(5)
        self.observation_space = spaces.Dict(seen=UNIT, action_mask=flags) if source == "observation" else flags
        if source == "method":
            self.action_masks = lambda: self.mask.astype(bool).tolist()

    def begin(self):
        self.mask = self.np_random.permutation(np.array([1, 1, 0, 0, 0], np.int8))
        return {"seen": ZERO, "action_mask": self.mask} if self.source == "observation" else self.mask

    def info(self):
        return {"action_mask": self.mask} if self.source == "info" else {}

    def advance(self, action):
        assert self.mask[action], "a masked action was sent"
        reward = float(action == self.mask.nonzero()[0][-1])
        return self.begin(), reward, False, self.t == 4


class Recall(Toy):
    """The first observation shows which of two actions to take three steps later. A mask forbids one more at random."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(4)

    def begin(self):
        self.cue = self.np_random.integers(2)
        return self.cue

    def info(self):
        self.mask = np.array([1, 1, *self.np_random.permutation([0, 1])], np.int8)
        return {"action_mask": self.mask}

    def advance(self, action):
        assert self.mask[action], "a masked action was sent"
        return 2, float(self.t == 4 and action == self.cue), self.t == 4, False


class Walk(Toy):
    """A random walk, in a fresh array at each step or in the same one."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self, in_place=False, continuous=False):
        self.in_place, self.position = in_place, np.zeros(2, np.float32)
        self.action_space = UNIT if continuous else spaces.Discrete(2)

    def seen(self):
        return self.position if self.in_place else self.position.copy()

    def begin(self):
        self.position[:] = self.np_random.normal(size=2)
        return self.seen()

    def advance(self, action):
        self.position += np.sum(action) - 0.5 + self.np_random.normal(size=2)
        return self.seen(), -abs(float(self.position[0])), bool(abs(self.position[1]) > 3), self.t == 7


class Faulty(Walk):
    """Goes wrong at one step of its life."""

    def __init__(self, fault, at=40):
        super().__init__()
        self.fault, self.left = fault, at

    def advance(self, action):
        observation, reward, terminated, truncated = super().advance(action)
        self.left -= 1
        if self.left == 0:
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator broke")
            if self.fault == "exit":
                os._exit(3)
            if self.fault == "observation":
                return np.array([0, np.nan]), reward, False, False
            reward = np.inf
        return observation, reward, terminated, truncated


class Simulator(Toy):
    """Takes a licence by its index, starts a child process, prints, and records in a folder what becomes of it."""

    def __init__(self, index, folder, pause=0.0):
        self.file, self.pause = Path(folder) / f"copy{index}", pause
        self.child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
        with self.file.open("x") as stream:
            stream.write(f"{os.getpid()} {self.child.pid} {Path.home()}\n")
        print(f"licence {index} taken")
        os.write(2, f"native code of {index}\n".encode())

    def advance(self, action):
        time.sleep(self.pause)
        return ZERO, 1.0, self.t == 10, False

    def close(self):
        self.file.with_suffix(".closed").touch()  # its child is left for distac to end
        print(f"{self.file.name} closed")
