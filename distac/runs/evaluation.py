"""Scoring an agent, always on Gymnasium's own environment."""

import contextlib
import dataclasses
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from distac.config import EvalOptions
from distac.envs.loop import Env, Loop
from distac.envs.recipe import ATARI_FRAME_SKIP, Recipe, missing_extra
from distac.errors import InputError, RunError
from distac.experience.intervals import mean_interval
from distac.nets.threads import use_threads
from distac.runs.agent import Agent
from distac.runs.environment import describe, recipe_of
from distac.runs.video import Filmed, check_video
from distac.training.messages import Job, Snapshot

STEP_LIMIT = 30_000  # for an episode, in an environment with no time limit of its own
_COPIES = 32  # side by side, of Gymnasium's own environments; anyone else's may allow only one
_SEED_IN_TRAINING = 2**30  # apart from the seeds of `distac eval`, so that the best agent is not chosen on those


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
    def interval(self) -> tuple[float, float]:
        """Of the mean return, at 95%."""
        return mean_interval(self.returns)

    @property
    def mean_length(self) -> float:
        return statistics.fmean(self.lengths)


class _Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """The caller made this environment, and may go on using it."""


def evaluate(agent: Agent, env: Any, options: EvalOptions) -> Evaluation:
    """In the run's own environment, a named one, or one that the caller has made."""
    if options.video and options.render:
        raise InputError("Give either --video or --render: an environment draws in one way at a time.")
    file = check_video(options.video) if options.video else None
    if isinstance(env, gymnasium.Env):
        return _score(agent, lambda _: Filmed(_Borrowed(env), file) if file else _Borrowed(env), 1, options)
    recipe = recipe_of(agent.description, env, options.env_kwargs)
    if not file and not options.render:
        return _score(agent, recipe.make, _copies(recipe), options)

    drawing = dataclasses.replace(recipe, kwargs={**recipe.kwargs, "render_mode": "rgb_array" if file else "human"})
    try:
        drawing.check()
    except InputError:
        raise InputError(f"To be filmed or shown, {recipe.name} must take the argument render_mode.") from None

    def make(copy: int) -> Env:
        if copy or not file:
            return (recipe if copy else drawing).make(copy)
        return Filmed(drawing.make(), file, ATARI_FRAME_SKIP if recipe.atari_frames else 1)

    try:
        return _score(agent, make, _copies(recipe) if file else 1, options)
    except gymnasium.error.DependencyNotInstalled:
        raise missing_extra(f"Drawing {recipe.name}", "video") from None


def evaluate_in_training(job: Job, recipe: Recipe, snapshot: Snapshot) -> Evaluation:
    """Always on the same episodes, in copies whose `index` comes after the workers'."""
    config, agent = job.config, Agent(describe(job, recipe, ()), snapshot, job.encoder)
    options = EvalOptions(episodes=config.eval_episodes, seed=_SEED_IN_TRAINING)
    first = config.workers * config.envs_per_worker
    return _score(agent, lambda copy: recipe.make(first + copy), _copies(recipe), options)


def _copies(recipe: Recipe) -> int:
    return _COPIES if recipe.package == "gymnasium" else 1


def _score(agent: Agent, make: Callable[[int], Env], most_copies: int, options: EvalOptions) -> Evaluation:
    """Episode i starts from `seed + i` and is played to its end, so short ones are not favoured."""
    episodes, seed, deterministic = options.episodes, options.seed, not options.stochastic
    copies = min(episodes, most_copies)
    loop = Loop(make, copies, seed, agent.config.ignore_keys, whole_episodes=True)
    # One thread: on a busy machine, waiting for a second one costs several times the work of a step.
    with contextlib.closing(loop), use_threads(1):
        if not agent.spaces.fit(loop.spaces):
            raise InputError(
                f"The agent learned on {agent.spaces}, but this environment has {loop.spaces}. "
                "`distac.make_env` makes the run's own, with its wrappers."
            )
        limit = options.max_steps or loop.time_limit or STEP_LIMIT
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


def _play(agent: Agent, loop: Loop, deterministic: bool, rng: np.random.Generator, limit: int) -> list[np.ndarray]:
    """One episode in each running copy: its return, its length, and whether it was still going at the limit."""
    count, observations = len(loop.envs), loop.first
    returns, lengths, state = np.zeros(count), np.zeros(count, int), agent.model.initial_state(count)
    for number in range(1, limit + 1):
        if fault := loop.spaces.observations.fault(observations):
            raise RunError(f"In evaluation, the {fault}, at step {number - 1:,} of an episode.")
        actions, state = agent.choose(observations, state, deterministic, rng)
        step = loop.step(actions)
        if not np.isfinite(step.rewards).all():
            raise RunError(f"In evaluation, the reward is not finite, at step {number:,} of an episode.")
        observations, running = step.observations, step.valid & ~(step.terminated | step.truncated)
        returns += step.rewards
        lengths += step.valid
        if not running.any():
            break
    return [returns, lengths, running]
