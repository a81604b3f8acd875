"""Replay: the newest steps of all workers, raw, with each observation kept once in its own dtype."""

import numpy as np
import torch

from distac.experience.batch import Transitions
from distac.experience.rollout import Array, Rollout

_NONE = -1


class Replay:
    """A ring of observations. A row from which a step was taken also holds that step, and the row it led to.

    Rows are numbered from the first ever written. A step always leads to a later row, which therefore outlives it.
    """

    def __init__(self, capacity: int, example: Rollout) -> None:
        self.capacity = capacity
        self.written = 0
        self.observations = tuple(np.empty((capacity, *part.shape[2:]), part.dtype) for part in example.observations)
        self.actions = np.empty((capacity, *example.actions.shape[2:]), example.actions.dtype)
        self.rewards = np.empty(capacity, np.float32)
        self.terminated = np.empty(capacity, bool)
        self.next_rows = np.empty(capacity, np.int64)  # _NONE where no step was taken from the row
        self._waiting: dict[int, Array] = {}  # per worker, [B]: the row that each copy's next rollout starts from

    def add(self, worker: int, rollout: Rollout) -> None:
        valid, has_tail = rollout.valid, rollout.tail_mask()
        waiting = self._waiting.get(worker, np.full(valid.shape[1], _NONE))
        resumed = waiting >= max(0, self.written + 2 * valid.size - self.capacity)  # and safe from this call's rows
        fresh = valid.copy()
        fresh[0] &= ~resumed

        rows, next_rows = np.full((2, *valid.shape), _NONE)
        rows[0, resumed] = waiting[resumed]
        rows[fresh] = self._append([part[fresh] for part in rollout.observations])
        next_rows[:-1] = rows[1:]
        next_rows[has_tail] = self._append(list(rollout.tails))
        next_rows[rollout.terminated] = rows[rollout.terminated]  # any row will do: its discount is 0
        self._waiting[worker] = np.where(rollout.continues()[-1], next_rows[-1], _NONE)

        slots = rows[valid] % self.capacity
        self.actions[slots] = rollout.actions[valid]
        self.rewards[slots] = rollout.rewards[valid]
        self.terminated[slots] = rollout.terminated[valid]
        self.next_rows[slots] = next_rows[valid]

    def forget_copies(self, worker: int) -> None:
        """The worker's next rollout will not go on from its last."""
        self._waiting.pop(worker, None)

    def sample(
        self, size: int, rng: np.random.Generator, gamma: float, reward_scale: float, device: str
    ) -> Transitions:
        filled = min(self.written, self.capacity)
        slots = rng.integers(filled, size=size)
        while len(misses := np.flatnonzero(self.next_rows[slots] == _NONE)):
            slots[misses] = rng.integers(filled, size=len(misses))
        next_slots = self.next_rows[slots] % self.capacity

        def tensor(array: Array) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        return Transitions(
            tuple(tensor(part.take(slots, 0)) for part in self.observations),
            tensor(self.actions.take(slots, 0)),
            tensor(self.rewards[slots] * np.float32(reward_scale)),
            tensor(~self.terminated[slots] * np.float32(gamma)),
            tuple(tensor(part.take(next_slots, 0)) for part in self.observations),
        )

    def _append(self, observations: list[Array]) -> Array:
        rows = np.arange(self.written, self.written + len(observations[0]))
        slots = rows % self.capacity
        for store, part in zip(self.observations, observations, strict=True):
            store[slots] = part
        self.next_rows[slots] = _NONE
        self.written += len(rows)
        return rows
