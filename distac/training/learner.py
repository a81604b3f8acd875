"""The server's end of the pipeline: from a round of contributions to new weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from distac.algorithms.base import Context, ReplayOptions
from distac.errors import InputError, RunError
from distac.experience.batch import Batch, Transitions
from distac.experience.replay import Replay
from distac.experience.rollout import Array, join
from distac.experience.statistics import Statistics
from distac.training.ledger import Ledger
from distac.training.messages import Contribution, Job, State
from distac.training.optimizer import Optimizer

_MOST_BAD_GRADIENTS = 100  # in a row
_DECAY_SPANS = {"linear": 1.0, "late": 0.25}  # the last part of the budget, over which the rates fall to zero


class Learner:
    def __init__(self, job: Job, ledger: Ledger, state: State | None = None) -> None:
        config = self.config = job.config
        if config.device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda needs a GPU and a CUDA build of torch. Use --device cpu.")
        self.algorithm, self.ledger = job.algorithm, ledger
        self.model = self.target = job.model(config.device)
        if job.algorithm.traits.networks.targets:
            self.target = job.model(config.device).requires_grad_(False)
            self.target.normalizer = self.model.normalizer
        self.optimizer = Optimizer(self.model.flat, config)
        self.replay: Replay | None = None
        self._rng = np.random.default_rng([config.seed, 0])
        self._iterations = self._replayed_steps = self._owed_from = self._bad_gradients = 0
        if state:
            self._restore(state)

    def learn(self, contributions: list[Contribution], statistics: Statistics) -> None:
        """Make one update. The statistics stand still throughout."""
        before = self.optimizer.steps
        if self.config.ship == "gradients":
            self._apply_gradients([each for each in contributions if each.gradient is not None])
        elif rollouts := {each.worker: each.rollout for each in contributions if each.rollout and each.tally.steps}:
            self.model.use(statistics)
            if isinstance(self.algorithm, ReplayOptions):
                example = next(iter(rollouts.values()))
                self.replay = self.replay or Replay(self.algorithm.replay_size, example.tails, example.actions[0])
                for worker, rollout in rollouts.items():
                    self.replay.add(worker, rollout)
                self._replayed_steps += sum(each.tally.steps for each in contributions)
                self._learn_from_replay(self.replay, self.algorithm, statistics.reward_scale)
            else:
                joined = join(list(rollouts.values()))
                self._learn_from(Batch.of(joined, self.config.gamma, statistics.reward_scale, self.config.device))
        self.ledger.end_round(updated=self.optimizer.steps > before)

    def state(self, previous: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any], list[dict[str, Array]]]:
        """Copies of the tensors and counters, and what replay has gained since the `previous` counters."""
        tensors = {name: tensor.numpy(force=True).copy() for name, tensor in self._tensors().items()}
        counters = {
            "iterations": self._iterations,
            "gradient_steps": self.optimizer.steps,
            "replayed_steps": self._replayed_steps,
            "optimizer_steps": {name: group.steps for name, group in self.optimizer.groups.items()},
            "random": self._rng.bit_generator.state,
        }
        if not self.replay:
            return tensors, counters, []
        counters |= {
            "oldest_row": self.replay.oldest,
            "rows": self.replay.written,
            "open_rows": self.replay.open_rows(),
        }
        return tensors, counters, [self.replay.segment(previous.get("rows", 0), previous.get("open_rows", []))]

    def restore_replay(self, segment: Mapping[str, Array]) -> None:
        assert isinstance(self.algorithm, ReplayOptions)
        self.replay = self.replay or Replay.starting_with(self.algorithm.replay_size, segment)
        self.replay.restore(segment)

    def _restore(self, state: State) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(state.tensors[name]))
        for name, steps in state.counters["optimizer_steps"].items():
            self.optimizer.groups[name].steps = steps
        self._replayed_steps, self._iterations = state.counters["replayed_steps"], state.counters["iterations"]
        self._owed_from = self._iterations - self._due()  # nothing, unless the ratio has been changed
        self._rng.bit_generator.state = state.counters["random"]
        for segment in state.replay:
            self.restore_replay(segment)

    def _tensors(self) -> dict[str, torch.Tensor]:
        targets = {} if self.target is self.model else self.target.state_dict()
        return self.optimizer.tensors() | {f"target/{name}": tensor for name, tensor in targets.items()}

    def _due(self) -> int:
        """The count follows from the steps collected alone, so the workers' number and speed do not change it."""
        if not isinstance(options := self.algorithm, ReplayOptions):
            return 0
        return max(0, int(options.updates_per_step * (self._replayed_steps - options.learning_starts)))

    def _apply_gradients(self, contributions: list[Contribution]) -> None:
        """Average them by their sample counts, which gives the gradient of the joined batch, and take one step."""
        if not contributions:
            return
        total, mean = sum(each.tally.steps for each in contributions), self.model.flat.gradient.numpy()
        for place, each in enumerate(contributions):
            assert each.gradient is not None
            if place == 0:
                np.multiply(each.gradient, each.tally.steps / total, out=mean)
            else:
                mean += each.gradient * (each.tally.steps / total)
            self.ledger.note(each.diagnostics)
        self._step(tuple(self.model.flat.spans))

    def _learn_from_replay(self, replay: Replay, options: ReplayOptions, reward_scale: float) -> None:
        due, gamma, device = self._due() + self._owed_from, self.config.gamma, self.config.device
        while self._iterations < due:
            self._learn_from(replay.sample(options.batch_size, self._rng, gamma, reward_scale, device, options.n_step))

    def _learn_from(self, batch: Batch | Transitions) -> None:
        self._iterations += 1
        flat = self.model.flat
        for phase in self.algorithm.losses(self.model, batch, Context(self._rng, self.target, self._iterations)):
            if phase.loss is not None:
                flat.set_gradient(phase.loss, phase.groups)
            self.ledger.note({name: value.item() for name, value in phase.diagnostics.items()})
            self._step(phase.groups)
            if phase.target_step:
                self.target.flat.weights.lerp_(flat.weights, phase.target_step)

    def _step(self, groups: tuple[str, ...]) -> None:
        span = _DECAY_SPANS.get(self.config.lr_decay)
        share = min(1.0, (1 - self.ledger.spent_at_update) / span) if span else 1.0
        norm = self.optimizer.step(groups, share)
        if norm is not None:
            self._bad_gradients = 0
            if groups != ("temperature",):
                self.ledger.note({"gradient_norm": norm})
            return
        self.ledger.bad_gradients += 1
        self._bad_gradients += 1
        if self._bad_gradients >= _MOST_BAD_GRADIENTS:
            raise RunError(f"{_MOST_BAD_GRADIENTS} gradients in a row were not finite. Try lower learning rates.")
