"""EnvPool, which steps its copies in a thread of its own, and can restart any of them."""

import warnings
from typing import Any

import numpy as np

from distac.envs.interface import Spaces
from distac.envs.pulse import Pulse
from distac.envs.vector import Vector
from distac.errors import InputError
from distac.experience.rollout import Array, Observations


class Pool(Vector):
    def __init__(self, name: str, spaces: Spaces, count: int, seed: int, pulse: Pulse) -> None:
        """Copy i gets `seed + i`."""
        import envpool

        if name not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no {name}. Use --env-backend gymnasium.")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of float64 bounds in its spaces
            pool = envpool.make_gymnasium(name, num_envs=count, seed=seed, num_threads=1)
            _ = pool.observation_space, pool.action_space
        super().__init__(pool, spaces, count, pool.reset(), pulse)
        self.time_limit: int | None = pool.config["max_episode_steps"]
        self._copies, self._dtype = pool.all_env_ids, pool.spec.action_array_spec["action"].dtype

    def restart(self, copies: Array) -> Observations:
        return self.spaces.observations.pack(self._simulator.reset(copies.astype(np.int32))[0], len(copies))

    def _simulate(self, actions: Array) -> Any:
        """As EnvPool's own `step`, less its search for several players, which costs as much as two landers' steps."""
        pool, sent = self._simulator, [self._copies, self._copies, np.array(actions, self._dtype, order="C")]
        pool._check_action(sent)
        pool._send(sent)
        return pool._to(pool._recv(), reset=False, return_info=True)
