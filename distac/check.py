"""`distac check`: what distac makes of an environment, before any training."""

import contextlib
import re
import time
import warnings
from collections.abc import Iterator

import numpy as np
from gymnasium.utils.env_checker import check_env

from distac.envs.backends import open_envs
from distac.envs.interface import Envs
from distac.errors import RunError
from distac.machine import usable_cores
from distac.nets.architecture import image_encoder
from distac.nets.model import Model
from distac.nets.threads import use_threads
from distac.presets.resolve import Request
from distac.runtime.interface import reported_as
from distac.training.messages import Job

_TIMED_SECONDS = 0.5
_MOST_COPIES = 64


def check(request: Request) -> Iterator[str]:
    """Yield the report line by line, and raise at the end if Gymnasium's checker found a fault."""
    use_threads(1)
    with reported_as("The environment"):
        with contextlib.closing(open_envs(request.recipe, request.config, 0)) as envs:
            job = request.job(envs.spaces)
            model = job.model()
            env_seconds, network_seconds = _time_steps(envs, model, job.config.envs_per_worker)
        advice, fault = _run_checker(request)

    yield f"Environment    {job.config.env}"
    yield f"Checker        {'failed: ' + fault if fault else 'passed'}"
    yield from (f"               {line}" for line in advice)
    yield f"Observations   {job.spaces.observations.space}"
    yield f"Actions        {job.spaces.actions.space}" + (", with masks" if job.spaces.masked else "")
    yield f"Network        {_describe_network(job)}; {len(model.flat.weights):,} parameters, for {job.config.algorithm}"
    yield f"A step         {env_seconds * 1e6:,.1f} us a copy, on the {job.config.env_backend} backend"
    yield f"Acting         {network_seconds * 1e6:,.1f} us for a batch of {job.config.envs_per_worker}"
    # Enough copies that stepping them takes a few times as long as choosing their actions.
    copies = min(_MOST_COPIES, 2 ** max(0, round(np.log2(4 * network_seconds / env_seconds))))
    caveat = ", if it allows several copies in one process" if copies > 1 and not request.known else ""
    yield f"This machine   --workers {usable_cores()} --envs-per-worker {copies}{caveat}"
    if fault:
        raise RunError("Gymnasium's checker found a fault in the environment.")


def _run_checker(request: Request) -> tuple[list[str], str | None]:
    fault = None
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        contextlib.closing(request.recipe.make()) as env,
    ):
        try:
            # On the bare environment, as the checker asks. Its close check would make a second copy.
            check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
        except Exception as error:
            fault = str(error) or repr(error)
    return list(dict.fromkeys(re.sub(r"\x1b\[\d+m|WARN: ", "", str(each.message)) for each in caught)), fault


def _time_steps(envs: Envs, model: Model, copies: int) -> tuple[float, float]:
    """The seconds of one step of one copy, and of choosing all the copies' actions."""
    rng, observations, state = np.random.default_rng(0), envs.first, model.initial_state(copies)
    acting: list[float] = []
    stepping: list[float] = []
    deadline = time.perf_counter() + _TIMED_SECONDS
    while time.perf_counter() < deadline:
        if fault := envs.spaces.observations.fault(observations):
            raise RunError(f"The {fault}, at step {len(acting):,}.")
        noise, began = model.head.draw(rng, (copies,)), time.perf_counter()
        actions, chosen = model.act(observations, state, noise)[0], time.perf_counter()
        step = envs.step(actions)
        acting.append(chosen - began)
        stepping.append(time.perf_counter() - chosen)
        if not np.isfinite(step.rewards).all():
            raise RunError(f"The reward is not finite, at step {len(acting):,}.")
        observations = step.observations
    return float(np.mean(stepping)) / copies, float(np.median(acting))


def _describe_network(job: Job) -> str:
    config, layout = job.config, job.spaces.observations
    inputs = [f"{layout.numbers} numbers"] if layout.numbers else []
    inputs += [f"{layout.sizes.sum()} one-hot inputs"] if len(layout.sizes) else []
    for image in layout.images.values():
        encoder = image_encoder(config.encoder, image)
        inputs.append(f"a {image.channels}x{image.height}x{image.width} image through the {encoder} encoder")
    layers = [" and ".join(inputs)]
    layers += [f"{'x'.join(map(str, config.hidden))} {config.activation}"] if config.hidden else []
    layers += [f"{config.memory} of {config.memory_size}"] if config.memory else []
    return f"{', then '.join(layers)}; actor and critic {'shared' if config.shared else 'separate'}"
