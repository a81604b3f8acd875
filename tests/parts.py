"""The pieces of a run, built by hand."""

import threading

import numpy as np

from distac.envs.backends import open_envs
from distac.experience.rollout import Rollout
from distac.presets.resolve import Request
from distac.training.server import ParameterServer
from distac.training.worker import Worker


def assemble(algorithm, env, **options):
    """The job, its server and its workers."""
    usual = {"algorithm": algorithm, "env": env, "workers": 1, "seed": 0, "local": True, "device": "cpu"}
    request = Request({}, usual | options)
    envs = [open_envs(request.recipe, request.config, number) for number in range(request.config.workers)]
    job = request.job(envs[0].spaces)
    return job, ParameterServer(job), [Worker(n, job, each, threading.Event()) for n, each in enumerate(envs)]


def joined(server, worker):
    server.join(worker)
    return server.reply_to(worker)


def numbered_rollouts(rng, length, copies, first=0.0):
    """An endless stream. Each observation is a new number, and each reward is that of the observation acted on."""
    counter = iter(np.arange(first, first + 1e6))
    current, resting = np.array([next(counter) for _ in range(copies)]), np.zeros(copies, bool)
    while True:
        seen, successors = np.zeros((2, length, copies))
        terminated, truncated, valid = np.zeros((3, length, copies), bool)
        for t in range(length):
            for copy in range(copies):
                seen[t, copy], valid[t, copy] = current[copy], not resting[copy]
                current[copy] = successors[t, copy] = next(counter)
                ending = rng.integers(6) if valid[t, copy] else None
                terminated[t, copy], truncated[t, copy] = ending == 0, ending == 1
                resting[copy] = ending in (0, 1) and rng.random() < 0.5
                if ending in (0, 1):
                    current[copy] = next(counter)
        actions = np.zeros((length, copies, 1), np.int64)
        rollout = Rollout((seen[..., None],), actions, seen.copy(), terminated, truncated, valid, ())
        yield rollout._replace(tails=(successors[rollout.tail_mask()][:, None],)), successors
