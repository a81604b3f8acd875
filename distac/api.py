"""The Python interface."""

import os
import time
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from distac.config import EvalOptions, read_options
from distac.envs.loop import Env
from distac.errors import InputError
from distac.options import build
from distac.presets.resolve import Request
from distac.runs.environment import recipe_of
from distac.runs.saved import read_description, read_snapshot
from distac.runtime.callback import Callback
from distac.runtime.driver import Driver, Run

if TYPE_CHECKING:
    from distac.runs.agent import Agent
    from distac.runs.evaluation import Evaluation

Folder = str | os.PathLike[str]


def train(
    algorithm: Any = None,
    env: Any = None,
    *,
    config: Folder | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Train an agent. The options are the command line's, with underscores: see docs/options.md.

    `env`, `encoder` and each of `wrappers` may be a callable as well as a name. `config` is a YAML file of options,
    which the keywords override. Ctrl-C saves the run, and then raises KeyboardInterrupt.
    """
    began = time.time()
    if callback is not None and not callable(callback):
        raise InputError(f"The callback must be a function that takes one argument, not {callback!r}.")
    named = {name: value for name, value in (("algorithm", algorithm), ("env", env)) if value is not None}
    from_file = read_options(os.fspath(config)) if config else {}
    return Driver(Request(from_file, options | named), callback, began).run()


def resume(run: Folder, *, callback: Callback | None = None, **options: Any) -> Run:
    """Go on from a run's newest checkpoint. A budget such as `steps` is the new total.

    `env` and `encoder` stand in for those that the run could not record by import path.
    """
    read_description(run)  # which refuses a folder that holds no run
    options.update(out=run, resume=True)
    return train(callback=callback, **options)


def load(run: Folder, *, env: Any = None, encoder: Any = None, best: bool = False) -> "Agent":
    """Load a run's latest agent, or the one with the best evaluation. That needs neither Ray nor the environment.

    `env` and `encoder` stand in for those that the run could not record by import path.
    """
    from distac.runs.agent import Agent

    return Agent(read_description(run), read_snapshot(run, best), encoder, env)


def make_env(run: Folder, env: Any = None, **env_kwargs: Any) -> Env:
    """Make the run's environment, or another, with the run's wrappers, such as Atari's."""
    return recipe_of(read_description(run), env, env_kwargs).make()


def evaluate(
    agent: "Agent | Folder",
    env: Any = None,
    episodes: int = 10,
    *,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    video: Folder | None = None,
    render: bool = False,
) -> "Evaluation":
    """Play exactly `episodes` episodes, in the run's environment if no other is given.

    An environment that is already made is used as it is. A name or a factory gets the run's wrappers.
    """
    from distac.runs import evaluation

    given = {"episodes": episodes, "seed": seed, "stochastic": not deterministic, "max_steps": max_steps}
    options = build(EvalOptions, given | {"env_kwargs": env_kwargs, "video": video, "render": render})
    loaded = load(agent) if isinstance(agent, str | os.PathLike) else agent
    result = evaluation.evaluate(loaded, loaded.env if env is None else env, options)
    if result.unfinished:
        limit = f"{result.step_limit:,} steps"
        warnings.warn(f"{result.unfinished} episodes were stopped, unfinished, at the limit of {limit}.", stacklevel=2)
    return result
