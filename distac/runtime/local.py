"""`--local`: the same workers and server, called in turn in this process."""

import contextlib
import random
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from distac.config import Config
from distac.envs.backends import open_envs
from distac.envs.interface import Envs, Spaces
from distac.envs.recipe import Recipe
from distac.nets.threads import use_threads, use_torch_threads
from distac.runs.evaluation import evaluate_in_training
from distac.runtime.interface import POLL_SECONDS, Score, check_same_spaces, reported_as
from distac.runtime.restarts import Failure
from distac.training.messages import Job, Reply, Report, Snapshot, State
from distac.training.roster import Member
from distac.training.server import ParameterServer
from distac.training.worker import Worker, seed_globals


class LocalRuntime:
    def __init__(self, recipe: Recipe, config: Config, incarnation: int, interrupted: threading.Event) -> None:
        self.recipe, self.config, self.incarnation, self.interrupted = recipe, config, incarnation, interrupted
        self.envs: list[Envs] = []
        self.failures: list[Failure] = []  # none ever: an error goes straight to the caller, or the debugger
        self._cleanup = contextlib.ExitStack()
        self._cleanup.enter_context(_global_generators_kept())
        self._cleanup.enter_context(use_threads(1))  # as on Ray, so that sums are taken in the same order
        seed_globals(config.seed, 0, incarnation)

    def open_envs(self) -> Spaces:
        for number in range(self.config.workers):
            time.sleep(self.config.stagger if number else 0)
            with reported_as(f"Worker {number}"):
                self.envs.append(open_envs(self.recipe, self.config, number, self.incarnation))
            self._cleanup.callback(self.envs[-1].close)
            check_same_spaces(self.envs[0].spaces, number, self.envs[-1].spaces)
        return self.envs[0].spaces

    def has_gpu(self) -> bool:
        return torch.cuda.is_available()

    def start(self, job: Job, state: State | None) -> None:
        with reported_as("Building the networks"):
            self.job, self.server = job, ParameterServer(job, state)
            self.workers = [
                Worker(n, job, envs, self.interrupted, self.incarnation) for n, envs in enumerate(self.envs)
            ]
        self._due: deque[tuple[int, Reply]] = deque()
        for number in range(len(self.workers)):
            self.server.join(number, Member(self.incarnation))

    def poll(self) -> Report:
        ledger, deadline = self.server.ledger, time.monotonic() + POLL_SECONDS
        if not self._due:  # not before now, as a resumed run's calls to the environments come after `start`
            self._due.extend((number, self.server.reply_to(number)) for number in range(len(self.workers)))
        every = self.config.eval_every or 2**63
        evaluations = ledger.steps // every
        while not ledger.rows and ledger.steps // every == evaluations and time.monotonic() < deadline:
            number, reply = self._due.popleft()
            with reported_as(f"Worker {number}"):
                contribution = self.workers[number].contribute(reply)
            if contribution is None:
                break
            began = time.perf_counter()
            with reported_as("The parameter server"), use_torch_threads(self.config.server_threads):
                self._due.extend(self.server.receive(contribution).items())
                self.server.work()
            ledger.time.server += time.perf_counter() - began
            if ledger.stopped:
                break
        return self.server.report()

    def call_envs(self, call: bytes) -> None:
        self.server.calls.append(call)

    def snapshot(self) -> tuple[Report, Snapshot]:
        return self.server.snapshot()

    def checkpoint(self, previous: Mapping[str, Any]) -> tuple[Report, State]:
        return self.server.checkpoint(previous)

    def evaluate(self, snapshot: Snapshot) -> None:
        self._to_score = snapshot

    def score(self, wait_seconds: float) -> Score:
        with _global_generators_kept(), reported_as("The evaluator"):
            result = evaluate_in_training(self.job, self.recipe, self._to_score)
        return Score(result.mean_return, result.interval)

    def placement(self) -> dict[str, int]:
        return {"nodes": 1, "socket": 0, "ray": 0}

    def stop(self) -> None:
        self.server.stop()

    def close(self) -> None:
        self._cleanup.close()


def _global_generators_kept() -> contextlib.ExitStack:
    kept = contextlib.ExitStack()
    kept.callback(random.setstate, random.getstate())
    kept.callback(np.random.set_state, np.random.get_state())
    kept.callback(torch.set_rng_state, torch.get_rng_state())
    return kept
