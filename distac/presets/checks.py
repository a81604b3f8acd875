"""Options that are each in range, but cannot work together."""

import itertools
from collections.abc import Callable

from distac.algorithms.base import Algorithm, ReplayOptions, Traits
from distac.config import Config
from distac.envs.interface import Spaces
from distac.errors import InputError
from distac.machine import on_cluster, require_memory
from distac.nets.architecture import least_side
from distac.options import flag
from distac.presets.catalog import find_method, names
from distac.runs.saved import Description

NETWORK = ("hidden", "activation", "shared", "memory", "memory_size", "normalize")  # what saved weights depend on
_PROCESS_BYTES = 150 * 2**20  # a Ray actor that has imported torch, less what processes share


def check_options(config: Config, algorithm: Algorithm) -> None:
    traits, name = algorithm.traits, config.algorithm
    if config.quorum_size > config.workers:
        raise InputError(f"--quorum {config.quorum} is more than the {config.workers} workers.")
    if config.local and config.address:
        raise InputError("--local runs with no Ray, so it takes no --address.")
    for name, amount in config.worker_resources.items():
        if name == "CPU" or amount <= 0 or (amount > 1 and name != "memory" and not float(amount).is_integer()):
            raise InputError(
                f"--worker-resources cannot take {name}={amount:g}. An amount is above 0, and whole if above 1; "
                "for CPUs, use --cpus-per-worker."
            )
    if config.cpus_per_worker > 1 and not float(config.cpus_per_worker).is_integer():
        raise InputError(f"--cpus-per-worker must be a whole number if it is above 1, not {config.cpus_per_worker}.")
    if config.ship == "gradients" and not traits.one_pass:
        raise InputError(f"{name} ships rollouts. {_those_that('ship gradients', lambda t: t.one_pass)}")
    if config.overlap and not (traits.off_policy and config.ship == "rollouts"):
        raise InputError(f"{name} needs the newest policy's data. {_those_that('overlap', lambda t: t.off_policy)}")
    if config.device == "cuda" and config.ship == "gradients":
        raise InputError("--device cuda needs --ship rollouts: with gradients shipped, the server runs no network.")
    if (config.memory or config.shared) and not traits.networks.sequential:
        able = _those_that("have them", lambda t: t.networks.sequential)
        raise InputError(f"{name} learns from single steps, with no --memory and no --shared layers. {able}")
    if config.memory and not config.shared:
        raise InputError("With --memory, the actor and the critic share their layers: leave out --no-shared.")
    if traits.whole_episodes and config.rollout != "episode":
        raise InputError(f"{name} needs --rollout episode. For a fixed number of steps, use a2c.")
    if isinstance(algorithm, ReplayOptions):
        if config.rollout == "episode":
            raise InputError(f"{name} learns from replay, and takes a number of steps for --rollout.")
        if algorithm.replay_size < (least := 2 * config.rollout * config.envs_per_worker):
            raise InputError(f"--replay-size must be at least {least:,}, which is two of a worker's rollouts.")
    if not config.local and not on_cluster(config.address):
        require_memory(config.workers * _PROCESS_BYTES, f"{config.workers} workers", "Lower --workers.")


def check_spaces(config: Config, algorithm: Algorithm, spaces: Spaces) -> None:
    if needed := algorithm.traits.networks.misfit(spaces.actions):
        able = _those_that("take it", lambda t: not t.networks.misfit(spaces.actions))
        raise InputError(f"{config.algorithm} needs {needed}, but the action space is {spaces.actions.space}. {able}")
    images = spaces.observations.images.values()
    if config.encoder in ("nature", "a3c", "small") and not images:
        raise InputError(f"--encoder {config.encoder} is for images, and {spaces.observations.space} has none.")
    if any(min(image.height, image.width) < least_side(config.encoder) for image in images):
        raise InputError(f"--encoder {config.encoder} needs images of {least_side(config.encoder)} pixels a side.")
    if config.local or not on_cluster(config.address):
        _check_memory(config, algorithm, spaces)


def check_source(config: Config, algorithm: Algorithm, spaces: Spaces | None, source: Description) -> None:
    """The run that this one starts from must have the same networks, on the same spaces."""
    run, old = f"--init-from {config.init_from}", source.config
    if source.architecture != algorithm.traits.networks:
        able = _those_that("start from it", lambda t: t.networks == source.architecture)
        raise InputError(f"{run} was trained by {old.algorithm}, with other networks than {config.algorithm}'s. {able}")
    for name in NETWORK:
        if getattr(config, name) != getattr(old, name):
            raise InputError(f"{run} has {flag(name)} {getattr(old, name)}, so this run must too.")
    if spaces and not source.spaces.fit(spaces):
        raise InputError(f"{run} learned on {source.spaces}, but {config.env} has {spaces}.")


def _check_memory(config: Config, algorithm: Algorithm, spaces: Spaces) -> None:
    """These are lower bounds, so that nothing which fits is refused."""
    layout = spaces.observations
    stored = layout.bytes + spaces.masked * spaces.actions.options.size + 17  # with an action, a reward and flags
    pixels = sum(image.channels * image.height * image.width for image in layout.images.values())
    inputs = layout.numbers + int(layout.sizes.sum())
    learning = stored + 4 * (inputs + pixels + sum(config.hidden))
    weights = sum(a * b for a, b in itertools.pairwise([inputs, *config.hidden]))
    require_memory(8 * weights * (config.workers + 2), "The networks", "Lower --hidden or --workers.")
    if isinstance(algorithm, ReplayOptions):
        held = algorithm.replay_size
        require_memory(held * stored, f"Replay of {held:,} observations", "Lower --replay-size.")
        require_memory(algorithm.batch_size * learning, "A batch", "Lower --batch-size.")
    if config.rollout != "episode":
        steps = config.rollout * config.envs_per_worker * config.workers
        require_memory(steps * learning, f"Rollouts of {steps:,} steps", "Lower --rollout or --envs-per-worker.")


def _those_that(verb: str, able: Callable[[Traits], bool]) -> str:
    return f"These can {verb}: {', '.join(name for name in names() if able(find_method(name).loss.traits))}."
