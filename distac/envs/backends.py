"""Which backend steps an environment, and opening it."""

import importlib.util
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from distac.config import Config
from distac.envs.interface import Envs, Spaces
from distac.envs.loop import Loop
from distac.envs.pool import Pool
from distac.envs.pulse import Pulse
from distac.envs.recipe import ATARI_FRAME_SKIP, Recipe, missing_extra
from distac.envs.vector import Vector
from distac.errors import InputError

# The backends that tests/envs/test_backends.py shows to agree with Gymnasium's own environment, each with the
# number of copies from which it is faster than the loop. EnvPool's Pendulum-v1 swings too far at full speed.
AGREED = {
    "CartPole-v1": ("vector", 8),
    "Acrobot-v1": ("envpool", 4),
    "MountainCar-v0": ("envpool", 16),
    "MountainCarContinuous-v0": ("envpool", 16),
    "Hopper-v5": ("envpool", 4),
    "HalfCheetah-v5": ("envpool", 4),
    "LunarLander-v3": ("envpool", 4),
    "LunarLanderContinuous-v3": ("envpool", 4),
}
THREADED = ("envpool", "ale")  # these hand each step to another thread, and wait for it
_ALE_ARGUMENTS = {"game", "obs_type", "frameskip", "repeat_action_probability", "full_action_space"}
_ALE_ARGUMENTS |= {"max_num_frames_per_episode"}


def choose_backend(recipe: Recipe, config: Config) -> str:
    """Resolve `auto`, and refuse a backend that cannot do what the run asks."""
    if config.env_backend != "auto":
        if reason := _obstacle(config.env_backend, recipe, config):
            raise InputError(f"--env-backend {config.env_backend} {reason}. Use --env-backend gymnasium.")
        if config.env_backend == "envpool" and importlib.util.find_spec("envpool") is None:
            raise missing_extra("--env-backend envpool", "envpool")
        return config.env_backend
    if recipe.atari_frames:
        backend, least_copies = "ale", 1
    elif recipe.package == "gymnasium" and not recipe.kwargs:
        backend, least_copies = AGREED.get(recipe.name, ("gymnasium", 1))
    else:
        return "gymnasium"
    installed = backend != "envpool" or importlib.util.find_spec("envpool")
    suits = installed and config.envs_per_worker >= least_copies and not _obstacle(backend, recipe, config)
    return backend if suits else "gymnasium"


def open_envs(recipe: Recipe, config: Config, worker: int, incarnation: int = 0, pulse: Pulse | None = None) -> Envs:
    """Make one worker's copies, and reset them. Copies are numbered across the run, and seeded by their number.

    A replacement worker's copies have the same numbers, and new seeds.
    """
    count, pulse = config.envs_per_worker, pulse or Pulse()
    first = worker * count
    # Hashed, so that runs with seeds 1 and 2 share no copy's seed; kept small, as EnvPool and ALE take 32 bits.
    seed = int(np.random.SeedSequence([config.seed, incarnation]).generate_state(1)[0] >> 2) + first
    if config.env_backend == "gymnasium":
        whole_episodes = config.rollout == "episode"
        return Loop(lambda copy: recipe.make(first + copy), count, seed, config.ignore_keys, whole_episodes, pulse)
    assert isinstance(recipe.source, EnvSpec)
    if config.env_backend == "envpool":
        with recipe.make() as model:  # EnvPool's own spaces have wrong bounds for Box2D, and float64 actions for MuJoCo
            spaces = Spaces.of(model.observation_space, model.action_space)
        return Pool(recipe.source.id, spaces, count, seed, pulse)
    simulator = _ale(recipe, count) if config.env_backend == "ale" else _native(recipe, recipe.source, count)
    spaces = Spaces.of(simulator.single_observation_space, simulator.single_action_space, config.ignore_keys)
    return Vector(simulator, spaces, count, simulator.reset(seed=seed), pulse)


def _obstacle(backend: str, recipe: Recipe, config: Config) -> str | None:
    if backend == "gymnasium":
        return None
    if not isinstance(recipe.source, EnvSpec):
        return "needs a registered id, not a factory"
    if recipe.wrappers or config.log_info or config.rollout == "episode":
        return "cannot be used with --wrappers, --log-info or --rollout episode"
    if backend == "ale":
        plain = recipe.atari_frames and recipe.arguments.keys() <= _ALE_ARGUMENTS and recipe.frame_stack > 1
        return None if plain else "is for Atari games, with stacked frames and the usual arguments"
    if recipe.frame_stack > 1 or recipe.atari_frames:
        return "cannot be used with --frame-stack or with Atari games"
    if backend == "vector":
        return None if recipe.source.vector_entry_point else f"has no version of {recipe.name}"
    return "cannot be used with --env-kwargs" if recipe.kwargs else None


def _native(recipe: Recipe, spec: EnvSpec, count: int) -> Any:
    simulator = gymnasium.make_vec(spec, count, "vector_entry_point", **recipe.kwargs)
    if AutoresetMode(simulator.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)) != AutoresetMode.NEXT_STEP:
        simulator.close()
        raise InputError("--env-backend vector needs next-step autoreset. Use --env-backend gymnasium.")
    return simulator


def _ale(recipe: Recipe, count: int) -> Any:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    arguments = {key: value for key, value in recipe.arguments.items() if key not in ("obs_type", "frameskip")}
    return ale_py.AtariVectorEnv(
        num_envs=count,
        num_threads=1,
        img_height=recipe.frame_size,
        img_width=recipe.frame_size,
        stack_num=recipe.frame_stack,
        frameskip=recipe.kwargs.get("frameskip", ATARI_FRAME_SKIP),
        reward_clipping=False,  # on by default, and then no raw score is reported
        use_fire_reset=False,  # as Gymnasium's AtariPreprocessing, which evaluation uses
        **arguments,
    )
