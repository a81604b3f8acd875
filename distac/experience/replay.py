"""Replay: the newest steps of all workers, raw, with each observation kept once in its own dtype."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from distac.experience.batch import Transitions
from distac.experience.rollout import Array, Rollout

_NONE = -1


class Replay:
    """A ring of observations. A row from which a step was taken also holds that step, and the row it led to.

    Rows are numbered from the first ever written. A step always leads to a later row, which therefore outlives it.
    """

    def __init__(self, capacity: int, observations: Sequence[Array], actions: Array) -> None:
        """The arguments are examples, each [N, ...]."""
        self.capacity = capacity
        self.written = 0
        self._first = 0  # restored replay may lack the rows before this
        self.observations = tuple(np.zeros((capacity, *part.shape[1:]), part.dtype) for part in observations)
        self.actions = np.zeros((capacity, *actions.shape[1:]), actions.dtype)
        self.rewards = np.zeros(capacity, np.float32)
        self.terminated = np.zeros(capacity, bool)
        self.next_rows = np.zeros(capacity, np.int64)  # _NONE where no step was taken from the row
        self._waiting: dict[int, Array] = {}  # per worker, [B]: the row that each copy's next rollout starts from

    @property
    def oldest(self) -> int:
        return max(self._first, self.written - self.capacity)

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
        self, size: int, rng: np.random.Generator, gamma: float, reward_scale: float, device: str, steps: int = 1
    ) -> Transitions:
        """Each sample spans `steps` steps, or fewer where its episode ends or has not yet gone on."""
        slots = rng.integers(self.oldest, self.written, size) % self.capacity
        while len(misses := np.flatnonzero(self.next_rows[slots] == _NONE)):
            slots[misses] = rng.integers(self.oldest, self.written, len(misses)) % self.capacity
        rewards, discounts = self.rewards[slots], ~self.terminated[slots] * np.float32(gamma)
        next_slots = self.next_rows[slots] % self.capacity
        for _ in range(steps - 1):
            going = np.flatnonzero((discounts > 0) & (self.next_rows[next_slots] != _NONE))
            taken = next_slots[going]
            rewards[going] += discounts[going] * self.rewards[taken]
            discounts[going] *= ~self.terminated[taken] * np.float32(gamma)
            next_slots[going] = self.next_rows[taken] % self.capacity

        def tensor(array: Array) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        return Transitions(
            tuple(tensor(part.take(slots, 0)) for part in self.observations),
            tensor(self.actions.take(slots, 0)),
            tensor(rewards * np.float32(reward_scale)),
            tensor(discounts),
            tuple(tensor(part.take(next_slots, 0)) for part in self.observations),
        )

    def open_rows(self) -> list[int]:
        """The rows that may yet change, as a step is about to be taken from them."""
        return [row for rows in self._waiting.values() for row in rows.tolist() if row != _NONE]

    def segment(self, since: int, open_rows: Sequence[int]) -> dict[str, Array]:
        """A copy of all that has changed since a moment when `written` and `open_rows()` had these values."""
        span = np.array([max(since, self.oldest), self.written])
        rows = np.concatenate([np.array([row for row in open_rows if row >= self.oldest], int), np.arange(*span)])
        slots = rows % self.capacity
        return {"span": span, "rows": rows} | {name: store.take(slots, 0) for name, store in self._stores().items()}

    @classmethod
    def starting_with(cls, capacity: int, segment: Mapping[str, Array]) -> "Replay":
        parts = sum(name.startswith("observations/") for name in segment)
        replay = cls(capacity, [segment[f"observations/{part}"] for part in range(parts)], segment["actions"])
        replay._first = int(segment["span"][0])
        return replay

    def restore(self, segment: Mapping[str, Array]) -> None:
        """Take back the segments in the order in which they were made."""
        self.written = int(segment["span"][1])
        kept = segment["rows"] >= self.oldest
        for name, store in self._stores().items():
            store[segment["rows"][kept] % self.capacity] = segment[name][kept]

    def _stores(self) -> dict[str, Array]:
        steps = {name: getattr(self, name) for name in ("actions", "rewards", "terminated", "next_rows")}
        return steps | {f"observations/{part}": store for part, store in enumerate(self.observations)}

    def _append(self, observations: list[Array]) -> Array:
        rows = np.arange(self.written, self.written + len(observations[0]))
        slots = rows % self.capacity
        for store, part in zip(self.observations, observations, strict=True):
            store[slots] = part
        self.next_rows[slots] = _NONE
        self.written += len(rows)
        return rows
