"""Scoring an agent, always on Gymnasium's own environment."""

import contextlib
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from distac.config import EvalOptions
from distac.envs.loop import Env, Loop
from distac.errors import InputError, RunError
from distac.runs.agent import Agent
from distac.runs.environment import recipe_of

STEP_LIMIT = 30_000  # for an episode, in an environment with no time limit of its own
_COPIES = 32  # side by side, of Gymnasium's own environments; anyone else's may allow only one


class Evaluation(NamedTuple):
    returns: list[float]
    lengths: list[int]
    unfinished: int  # episodes stopped at the limit; their returns so far are among `returns`
    step_limit: int

    @property
    def mean_return(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def std_return(self) -> float:
        return statistics.pstdev(self.returns)

    @property
    def mean_length(self) -> float:
        return statistics.fmean(self.lengths)


class _Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """The caller made this environment, and may go on using it."""


def evaluate(agent: Agent, env: Any, options: EvalOptions) -> Evaluation:
    """Episode i starts from `seed + i` and is played to its end, so short ones are not favoured."""
    episodes, seed, deterministic = options.episodes, options.seed, not options.stochastic
    make: Callable[[int], Env]
    if isinstance(env, gymnasium.Env):
        make, copies = lambda _: _Borrowed(env), 1
    else:
        recipe = recipe_of(agent.description, env, options.env_kwargs)
        make, copies = recipe.make, min(episodes, _COPIES if recipe.package == "gymnasium" else 1)
    loop = Loop(make, copies, seed, agent.config.ignore_keys, whole_episodes=True)
    with contextlib.closing(loop):
        if not agent.spaces.fit(loop.spaces):
            raise InputError(
                f"The agent learned on {agent.spaces}, but this environment has {loop.spaces}. "
                "`distac.make_env` makes the run's own, with its wrappers."
            )
        limit = options.max_steps or _time_limit(loop.envs[0]) or STEP_LIMIT
        result, rng = Evaluation([], [], 0, limit), np.random.default_rng(seed)
        for first in range(0, episodes, copies):
            count = min(copies, episodes - first)
            if first:
                loop.reset(seed + first, count)
            returns, lengths, running = (array[:count] for array in _play(agent, loop, deterministic, rng, limit))
            result.returns.extend(returns.tolist())
            result.lengths.extend(lengths.tolist())
            result = result._replace(unfinished=result.unfinished + int(running.sum()))
    return result


@torch.inference_mode()
def _play(agent: Agent, loop: Loop, deterministic: bool, rng: np.random.Generator, limit: int) -> list[np.ndarray]:
    """One episode in each running copy: its return, its length, and whether it was still going at the limit."""
    count, observations = len(loop.envs), loop.first
    returns, lengths, state = np.zeros(count), np.zeros(count, int), agent.model.initial_state(count)
    for number in range(1, limit + 1):
        if fault := loop.spaces.observations.fault(observations):
            raise RunError(f"In evaluation, the {fault}, at step {number - 1:,} of an episode.")
        policy, state = agent.model.step(tuple(map(torch.from_numpy, observations)), state)
        step = loop.step(agent.choose(policy, count, deterministic, rng))
        if not np.isfinite(step.rewards).all():
            raise RunError(f"In evaluation, the reward is not finite, at step {number:,} of an episode.")
        observations, running = step.observations, step.valid & ~(step.terminated | step.truncated)
        returns += step.rewards
        lengths += step.valid
        if not running.any():
            break
    return [returns, lengths, running]


def _time_limit(env: Env) -> int | None:
    return env.get_wrapper_attr("_max_episode_steps") if env.has_wrapper_attr("_max_episode_steps") else None
