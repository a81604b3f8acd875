"""Simulators that step all their copies in one call: Gymnasium's native vector versions, ALE's, and EnvPool."""

from typing import Any

import numpy as np

from distac.envs.interface import MASK_KEY, Spaces, Step
from distac.envs.pulse import Pulse
from distac.errors import InputError
from distac.experience.rollout import Array


class Vector:
    """These reset a copy on the step after its episode ends, and ignore that step's action. It is marked not valid."""

    def __init__(self, simulator: Any, spaces: Spaces, count: int, first: tuple[Any, Any], pulse: Pulse) -> None:
        self._simulator, self._count, self.spaces, self.pulse = simulator, count, spaces, pulse
        observations, info = first
        if MASK_KEY in info or spaces.mask_in(observations) is not None:
            raise InputError("Action masks need --env-backend gymnasium.")
        self.first = spaces.observations.pack(observations, count)
        self._valid = np.ones(count, bool)

    def step(self, actions: Array) -> Step:
        if self.pulse.due:
            self.pulse.beat()
        observations, rewards, terminated, truncated, _ = self._simulate(self.spaces.actions.stacked(actions))
        parts, valid = self.spaces.observations.pack(observations, self._count), self._valid
        terminated = terminated & valid
        self._valid = ~(terminated | (truncated & valid))
        truncated = self._valid == terminated  # ended, but did not terminate
        finals = tuple([part[truncated] for part in parts]) if np.count_nonzero(truncated) else None
        return Step(parts, rewards * valid, terminated, truncated, valid, finals, {})

    def close(self) -> None:
        self._simulator.close()

    def _simulate(self, actions: Any) -> Any:
        return self._simulator.step(actions)
