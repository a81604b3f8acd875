"""EnvPool, which steps its copies in a thread of its own."""

import warnings
from typing import Any

import numpy as np

from distac.errors import InputError
from distac.experience.rollout import Array


class Pool:
    def __init__(self, name: str, count: int, seed: int) -> None:
        """Copy i gets `seed + i`."""
        import envpool

        if name not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no {name}. Use --env-backend gymnasium.")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of float64 bounds in its spaces
            self._pool = pool = envpool.make_gymnasium(name, num_envs=count, seed=seed, num_threads=1)
            _ = pool.observation_space, pool.action_space
        self.reset, self.close, self.time_limit = pool.reset, pool.close, pool.config["max_episode_steps"]
        self._copies, self._dtype = pool.all_env_ids, pool.spec.action_array_spec["action"].dtype

    def step(self, actions: Array) -> Any:
        """As EnvPool's own `step`, less its search for several players, which costs as much as two landers' steps."""
        pool, sent = self._pool, [self._copies, self._copies, np.array(actions, self._dtype, order="C")]
        pool._check_action(sent)
        pool._send(sent)
        return pool._to(pool._recv(), reset=False, return_info=True)
