"""Acting: the first step of the pipeline. The policy alone runs here; all else waits for one batched pass."""

import itertools
import threading
import time
from collections.abc import Iterator

import numpy as np

from distac.envs.interface import Envs, Step
from distac.envs.loop import Loop
from distac.envs.slowness import Slowness
from distac.envs.spread import Spread
from distac.errors import RunError
from distac.experience.rollout import Array, Observations, Rollout
from distac.nets.model import Model
from distac.training.accounts import Accounts
from distac.training.messages import Job, Tally

LONGEST_EPISODE = 100_000  # steps, with --rollout episode
_NOISE_STEPS = 64  # drawn at a time, when the rollout's length is not known


class Collector:
    def __init__(
        self, job: Job, envs: Envs, model: Model, rng: np.random.Generator, stop: threading.Event, worker: int
    ) -> None:
        self.config, self.envs, self.model, self.rng, self.stop = job.config, envs, model, rng, stop
        self._needs_log_probs = job.algorithm.traits.log_probs
        self._accounts = Accounts(job.config, envs.spaces.observations)
        self._observations: Observations | None = envs.first
        self._state = model.initial_state(job.config.envs_per_worker)
        self._steps = 0  # of each copy
        self._slowness = Slowness.of(job.config, worker)
        self._spread = Spread.of(job.config, worker, envs)
        self.env_seconds = 0.0  # in the last rollout

    def collect(self, exploration: float) -> tuple[Rollout, Tally] | None:
        """Step every copy through one rollout. None if the run was stopped meanwhile."""
        whole_episodes, layout = self.config.rollout == "episode", self.envs.spaces.observations
        began = time.perf_counter()
        observations, state = self._observations or self._restart(), self._state
        first_state, seen, chosen, steps, env_seconds = state, [], [], [], time.perf_counter() - began
        self._check(layout.fault(observations), 0)

        for noise in self._noise(exploration):
            if self.stop.is_set():
                return None
            actions, state = self.model.act(observations, state, noise)
            began = time.perf_counter()
            step = self.envs.step(actions)
            if self._spread and not self._spread.done:
                step = self._spread.apply(step)
            if self._slowness:
                self._slowness.wait(step.valid, time.perf_counter() - began)
            env_seconds += time.perf_counter() - began
            seen.append(observations)
            chosen.append(actions)
            steps.append(step)
            observations = step.observations
            self._check(layout.fault(observations) or (step.finals and layout.fault(step.finals)), len(steps))
            if state is not None or whole_episodes:
                continues = step.valid & ~(step.terminated | step.truncated)
                if state is not None:
                    state = state * continues[:, None]
                if whole_episodes and not continues.any():
                    break

        self._observations, self._state = None if whole_episodes else observations, state
        rollout = self._record(seen, chosen, steps, first_state)
        self._steps, self.env_seconds = self._steps + len(steps), env_seconds
        tally = self._accounts.add(rollout, steps)
        if self.config.clip_rewards:
            rollout = rollout._replace(rewards=rollout.rewards.clip(-1, 1))
        return rollout, tally

    def _restart(self) -> Observations:
        assert isinstance(self.envs, Loop)
        return self.envs.reset()

    def _noise(self, exploration: float) -> Iterator[Array]:
        length, copies = self.config.rollout, self.config.envs_per_worker
        if length != "episode":
            yield from self.model.head.draw(self.rng, (length, copies), exploration)
            return
        blocks = (self.model.head.draw(self.rng, (_NOISE_STEPS, copies), exploration) for _ in itertools.count())
        yield from itertools.islice(itertools.chain.from_iterable(blocks), LONGEST_EPISODE)
        raise RunError(
            f"An episode of {self.config.env} has not ended after {LONGEST_EPISODE:,} steps. "
            "Give it a time limit, or use a number of steps for --rollout."
        )

    def _record(self, seen: list[Observations], chosen: list[Array], steps: list[Step], state: Array | None) -> Rollout:
        _, rewards, terminated, truncated, valid, finals, *_ = zip(*steps, strict=True)
        last = steps[-1]
        # The tails, in order of time and then of copy. Those of the last step are final or ordinary observations.
        last_tails = [part.copy() for part in last.observations]
        for part, final in zip(last_tails, last.finals or (), strict=False):
            part[last.truncated] = final
        needed = last.valid & ~last.terminated
        tails = [*filter(None, finals[:-1]), [part[needed] for part in last_tails]]
        rollout = Rollout(
            tuple(map(np.array, zip(*seen, strict=True))),
            actions=np.array(chosen),
            rewards=np.array(rewards),
            terminated=np.array(terminated),
            truncated=np.array(truncated),
            valid=np.array(valid),
            tails=tuple(map(np.concatenate, zip(*tails, strict=True))),
            state=state,
        )
        if not (finite := np.isfinite(rollout.rewards)).all():
            t, copy = np.argwhere(~finite)[0]
            self._check(f"reward is {rollout.rewards[t, copy]}".replace("nan", "NaN"), t + 1)
        return rollout._replace(log_probs=self.model.log_probs(rollout)) if self._needs_log_probs else rollout

    def _check(self, fault: object, steps: int) -> None:
        if fault:
            raise RunError(f"In {self.config.env}, the {fault}, at step {self._steps + steps:,} of one of its copies.")
