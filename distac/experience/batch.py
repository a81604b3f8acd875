"""Experience as a loss sees it: tensors, with rewards scaled and the discount applied."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distac.experience.rollout import Rollout

Parts = tuple[Tensor, ...]  # raw observations, packed as in a rollout; the network normalises them
_LITTLE_PADDING = 0.2  # up to this share is dealt out too, so that minibatches keep their size from round to round


class Transitions(NamedTuple):
    """N single steps, in no order. With --n-step, each stands for that many: one reward, and one discount."""

    observations: Parts  # each [N, ...]
    actions: Tensor  # [N, A]
    rewards: Tensor  # [N]
    discounts: Tensor  # [N] gamma, or 0 where the episode terminated
    next_observations: Parts


@dataclass(frozen=True)
class Sequences:
    """What a network needs to go over B sequences of T steps again."""

    observations: Parts  # each [T, B, ...]
    actions: Tensor  # [T, B, A]
    valid: Tensor  # [T, B] 1, or 0 for padding
    continues: Tensor  # [T, B] 1, or 0 where the next step is not of the same episode
    state: Tensor | None  # [B, S] the memory before the first step

    def mean(self, values: Tensor) -> Tensor:
        """The mean of [T, B] values over the steps that were taken."""
        return (values * self.shares).sum()

    @functools.cached_property
    def shares(self) -> Tensor:
        """[T, B] each step's weight in a mean."""
        return self.valid / self.valid.sum()


@dataclass(frozen=True)
class Batch(Sequences):
    """A rollout, ready to learn from."""

    rewards: Tensor  # [T, B]
    discounts: Tensor  # [T, B] gamma, or 0 where the episode terminated
    log_probs: Tensor | None  # [T, B] under the policy that acted
    tails: Parts  # each [K, ...]
    tail_index: Tensor  # [K] the step that each tail follows, counted along the flattened [T, B]

    @classmethod
    def of(cls, rollout: Rollout, gamma: float, reward_scale: float, device: str = "cpu") -> "Batch":
        tensor = torch.from_numpy if device == "cpu" else functools.partial(torch.as_tensor, device=device)
        tails, tail_index, copies = rollout.tails, rollout.tail_mask().ravel().nonzero()[0], rollout.valid.shape[1]
        if len(tail_index) % copies:  # repeat some, so that batches come in few shapes, each of which gets a tape
            again = np.arange(len(tail_index) + -len(tail_index) % copies) % len(tail_index)
            tails, tail_index = tuple([part.take(again, 0) for part in tails]), tail_index[again]
        return cls(
            observations=tuple(map(tensor, rollout.observations)),
            actions=tensor(rollout.actions),
            valid=tensor(rollout.valid.astype(np.float32)),
            continues=tensor(rollout.continues().astype(np.float32)),
            state=None if rollout.state is None else tensor(rollout.state),
            rewards=tensor((rollout.rewards * reward_scale).astype(np.float32)),
            discounts=tensor(~rollout.terminated * np.float32(gamma)),
            log_probs=None if rollout.log_probs is None else tensor(rollout.log_probs),
            tails=tuple(map(tensor, tails)),
            tail_index=tensor(tail_index),
        )

    def following(self, per_step: Tensor, per_tail: Tensor) -> Tensor:
        """Given something of each observation [T, B, ...] and of each tail [K, ...], that of each next observation."""
        shifted = per_step.roll(-1, 0)
        shifted.flatten(0, 1).index_copy_(0, self.tail_index, per_tail)
        return shifted

    def transitions(self) -> Transitions:
        taken = self.valid.bool()
        return Transitions(
            tuple(part[taken] for part in self.observations),
            self.actions[taken],
            self.rewards[taken],
            self.discounts[taken],
            tuple(self.following(*pair)[taken] for pair in zip(self.observations, self.tails, strict=True)),
        )

    def minibatches(
        self, size: int, rng: np.random.Generator, *extras: Tensor
    ) -> Iterator[tuple[Sequences, list[Tensor]]]:
        """One shuffled pass, in even pieces of about `size` steps, each with its share of the [T, B] `extras`.

        With memory a piece is whole sequences. Without, it is single steps, as [1, size].
        """
        columns = [*self.observations, self.actions, self.valid, self.continues, *extras]
        if self.state is None:
            columns = [column.flatten(0, 1)[None] for column in columns]
        parts = len(self.observations)
        taken = columns[parts + 1].any(0).numpy(force=True)
        order = rng.permutation(np.flatnonzero(taken))
        pieces = min(len(order), max(1, round(float(self.valid.sum()) / size)))
        if taken.mean() > 1 - _LITTLE_PADDING:
            order = np.concatenate([order, np.flatnonzero(~taken)])
        for piece in range(pieces):
            index = torch.as_tensor(order[piece::pieces].copy(), device=self.valid.device)
            picked = [column.index_select(1, index) for column in columns]
            actions, valid, continues, *rest = picked[parts:]
            state = None if self.state is None else self.state[index]
            yield Sequences(tuple(picked[:parts]), actions, valid, continues, state), rest
