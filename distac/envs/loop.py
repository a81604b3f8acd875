"""Gymnasium's own environments, stepped one after another. It takes any environment, and is the reference."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from distac.envs.interface import MASK_KEY, EnvCall, Spaces, Step
from distac.envs.pulse import Pulse
from distac.errors import InputError, RunError
from distac.experience.rollout import Array, Observations

Env = gymnasium.Env[Any, Any]
OLD_API = (
    "The environment follows the old Gym API. Gymnasium's `reset(*, seed=None, options=None)` returns (observation, "
    "info), and its `step` returns five values: (observation, reward, terminated, truncated, info). "
    "Change those two methods, or wrap the environment in shimmy's GymV21CompatibilityV0."
)


class Loop:
    def __init__(
        self,
        make: Callable[[int], Env],
        count: int,
        seed: int,
        ignore_keys: tuple[str, ...] = (),
        whole_episodes: bool = False,
        pulse: Pulse | None = None,
    ) -> None:
        """With `whole_episodes`, a copy whose episode has ended stands still until the next `reset`."""
        self._whole_episodes, self.pulse = whole_episodes, pulse or Pulse()
        self._none = np.zeros(count, bool)
        self._calls: list[list[EnvCall]] = [[] for _ in range(count)]
        with contextlib.ExitStack() as opened:
            self.envs: list[Env] = []
            for copy in range(count):
                self.pulse.beat()
                self.envs.append(_checked(make(copy)))
                opened.callback(self.envs[-1].close)
            self.pulse.making, self.pulse.due = False, True
            if len(set(map(id, self.envs))) < count:
                raise InputError("The environment's factory returned the same object twice: it must make a new one.")
            self.spaces = Spaces.of(self.envs[0].observation_space, self.envs[0].action_space, ignore_keys)
            self.time_limit: int | None = _attribute(self.envs[0], "_max_episode_steps")
            results = [self._first_reset(copy, seed) for copy in range(count)]
            self.first = self._begin(results)
            self._opened = opened.pop_all()

    def reset(self, seed: int | None = None, count: int | None = None) -> Observations:
        """Start a new episode in the first `count` copies, or all; copy i with `seed + i` if there is a seed."""
        copies = range(len(self.envs))[:count]
        self.restart(np.array(copies, int), seed)
        self.first = self._begin(copies)
        return self.first

    def restart(self, copies: Array, seed: int | None = None) -> Observations:
        for copy in copies.tolist():
            self._observe(copy, *self._reset(copy, None if seed is None else seed + copy))
        return tuple(part[copies] for part in self._parts)

    def step(self, actions: Array) -> Step:
        count, decoded = len(self.envs), self.spaces.actions.split(actions)
        rewards, valid, terminated, truncated = np.zeros(count), self._valid, self._none, self._none
        finals, infos, pulse = [], dict[int, Any](), self.pulse
        info: Mapping[str, Any]
        for copy in self._running:
            if pulse.due:
                pulse.beat()
            try:
                observation, reward, terminal, cut, info = self.envs[copy].step(decoded[copy])
            except ValueError as error:
                if "(expected 5, got 4)" in str(error):
                    raise InputError(OLD_API) from None
                raise
            try:
                rewards[copy] = reward if type(reward) is float else np.asarray(reward, float).item()
            except (TypeError, ValueError):
                raise InputError(f"The environment's reward must be one number, not {reward!r}.") from None
            if terminal or cut:
                if not infos:
                    terminated, truncated = self._none.copy(), self._none.copy()
                terminated[copy], truncated[copy], infos[copy] = terminal, not terminal, dict(info or {})
                if not terminal:
                    self._observe(copy, observation, info, final=True)
                    finals.append([part[copy].copy() for part in self._parts])
                if self._whole_episodes:
                    continue
                observation, info = self._reset(copy)
            self._observe(copy, observation, info)
        if infos and self._whole_episodes:
            self._run([copy for copy in self._running if copy not in infos])
        final_parts = tuple(map(np.array, zip(*finals, strict=True))) if finals else None
        return Step(self._current(), rewards, terminated, truncated, valid, final_parts, infos)

    def call_at_reset(self, call: EnvCall) -> None:
        for waiting in self._calls:
            waiting.append(call)

    def close(self) -> None:
        self._opened.close()

    def _first_reset(self, copy: int, seed: int) -> int:
        """Reset a copy. The first one's result shows whether there are masks, and so which parts there are."""
        observation, info = self._reset(copy, seed + copy)
        if copy == 0:
            self._parts = self.spaces.observations.empty(len(self.envs))
            self._write = self.spaces.observations.writer(self._parts)
            self._mask_methods = [_attribute(env, "action_masks") for env in self.envs]
            if self.spaces.actions.sizes and self._mask(copy, observation, info) is not None:
                self.spaces = dataclasses.replace(self.spaces, masked=True)
                self._parts += (np.tile(self.spaces.actions.options, (len(self.envs), 1, 1)),)
        self.spaces.observations.pack(observation, 1)  # refuses a wrong shape, which a plain copy might broadcast
        self._observe(copy, observation, info)
        return copy

    def _begin(self, copies: Sequence[int]) -> Observations:
        self._run(copies)
        return self._current()

    def _run(self, copies: Sequence[int]) -> None:
        self._running = list(copies)
        self._valid = np.zeros(len(self.envs), bool)
        self._valid[self._running] = True

    def _current(self) -> Observations:
        return tuple([part.copy() for part in self._parts])

    def _reset(self, copy: int, seed: int | None = None) -> tuple[Any, Mapping[str, Any]]:
        env, waiting = self.envs[copy], self._calls[copy]
        if self.pulse.due:
            self.pulse.beat()
        while waiting:
            name, args, kwargs = waiting.pop(0)
            if (method := _attribute(env, name)) is None:
                raise InputError(f"The callback asked for {name}(), but the environment has no such method.")
            method(*args, **kwargs)
        try:
            result = env.reset() if seed is None else env.reset(seed=seed)
        except TypeError as error:
            if "reset() got an unexpected keyword argument" in str(error):
                raise InputError(OLD_API) from None
            raise
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise InputError(OLD_API)
        return result

    def _observe(self, copy: int, observation: Any, info: Mapping[str, Any], final: bool = False) -> None:
        self._write(copy, observation)
        if self.spaces.masked:
            given = self._mask(copy, observation, info)
            mask = None if given is None else self.spaces.actions.mask(given)[0]
            if mask is None or not mask.any(-1).all():
                if not final:
                    problem = "is missing" if mask is None else "allows no action"
                    raise RunError(f"The environment's action mask {problem}, in an episode that has not ended.")
                mask = self.spaces.actions.options
            self._parts[-1][copy] = mask
        elif info and info.get(MASK_KEY) is not None and self.spaces.actions.sizes:
            raise InputError(f'The environment gives info["{MASK_KEY}"] at some steps. Its `reset` must give it too.')

    def _mask(self, copy: int, observation: Any, info: Mapping[str, Any]) -> Any:
        mask = self.spaces.mask_in(observation)
        if mask is None and info:
            mask = info.get(MASK_KEY)
        if mask is None and callable(method := self._mask_methods[copy]):
            mask = method()
        return mask


def _checked(env: Any) -> Env:
    if isinstance(env, gymnasium.Env):
        return env
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError("The factory made a vector environment. Make a single one: distac makes the copies.")
    if any(base.__module__.startswith("gym.") for base in type(env).__mro__):
        raise InputError(OLD_API)
    raise InputError(f"The environment must be a gymnasium.Env, but the factory made {type(env).__name__}.")


def _attribute(env: Env, name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
