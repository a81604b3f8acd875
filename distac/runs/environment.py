"""A run's environment: how it is recorded, and how a later process makes it again."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from distac.config import Config
from distac.envs.recipe import Recipe, find_env
from distac.errors import InputError
from distac.locate import has_path, import_path, import_roots, locate
from distac.runs.saved import Description
from distac.training.messages import Job

UNRECORDED = "<object>"  # stands in a run's config for an argument that JSON cannot hold


def recordable(value: Any) -> Any:
    """The value as JSON gives it back, or a placeholder if it would come back as something else."""

    def plain(item: Any) -> bool:
        if isinstance(item, dict):
            return all(isinstance(key, str) and plain(child) for key, child in item.items())
        if isinstance(item, list | tuple):
            return all(map(plain, item))
        return item is None or isinstance(item, str | int | float)

    return json.loads(json.dumps(value)) if plain(value) else UNRECORDED


def unrecorded(config: Config) -> list[str]:
    """The parts of the environment that a later process could not find."""
    parts = [name for name in (config.env, *config.wrappers) if not has_path(name)]
    return parts + [f"the argument {key}" for key, value in config.env_kwargs.items() if value == UNRECORDED]


def describe(job: Job, recipe: Recipe, chosen: Iterable[str]) -> Description:
    config, registration = job.config, _registration_of(recipe)
    paths = [config.env, config.encoder, *config.wrappers, registration["entry_point"] if registration else ""]
    options = json.loads(json.dumps(dataclasses.asdict(config) | dataclasses.asdict(job.algorithm)))  # type: ignore[call-overload]
    del options["out"], options["resume"]  # where the run is kept is no part of it
    networks, roots = job.algorithm.traits.networks, import_roots([*paths, config.algorithm])
    return Description(config, networks, job.spaces, registration, roots, options, sorted(options.keys() & chosen))


def _registration_of(recipe: Recipe) -> dict[str, Any] | None:
    """What registers the environment's id in a process that has not run the user's script or imported its package."""
    spec = recipe.source
    if not isinstance(spec, EnvSpec) or spec.additional_wrappers or ":" in recipe.name:
        return None
    entry_point, kwargs = import_path(spec.entry_point), recordable(spec.kwargs)
    if not has_path(entry_point) or kwargs == UNRECORDED:
        return None
    return {"entry_point": entry_point, "kwargs": kwargs, "max_episode_steps": spec.max_episode_steps}


def recipe_of(description: Description, env: Any = None, env_kwargs: Mapping[str, Any] | None = None) -> Recipe:
    """The run's environment or another, with the run's wrappers. Only its own gets the run's arguments."""
    config, kwargs = description.config, dict(env_kwargs or {})
    own = env is None or (env if isinstance(env, str) else import_path(env)) == config.env
    if own:
        kwargs = config.env_kwargs | kwargs
    wanted = dataclasses.replace(config, env=config.env if env is None else "", env_kwargs=kwargs)
    if missing := unrecorded(wanted):
        raise InputError(
            f"The run could not record {', '.join(missing)}. Name the environment with --env, "
            "or in Python give `evaluate` one that you have made."
        )
    description.make_importable()
    recipe = find_own(description) if env is None else find_env(env)
    wrappers = tuple(map(locate, config.wrappers))
    recipe = Recipe(recipe.name, recipe.source, kwargs, wrappers, config.frame_stack, config.frame_size)
    recipe.check()
    return recipe


def find_own(description: Description) -> Recipe:
    name, registration = description.config.env, description.registration
    try:
        return find_env(name)
    except InputError as unknown:
        if registration is None:
            raise
        try:
            creator = locate(registration["entry_point"])
        except (InputError, gymnasium.error.DependencyNotInstalled) as absent:
            raise InputError(f"{unknown} ({absent})") from None
    return Recipe(name, EnvSpec(name, **{**registration, "entry_point": creator}))
