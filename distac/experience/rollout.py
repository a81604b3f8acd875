"""The record of what a batch of environment copies did, raw and time-major."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Observations = tuple[Array, ...]  # the parts that an ObservationLayout packs observations into


class Rollout(NamedTuple):
    """T steps of B copies.

    The observation after a step is usually the next step's. Where it is not, but is needed to bootstrap from
    (the episode was truncated, or the rollout ends), it is one of the `tails`.
    """

    observations: Observations  # each [T, B, ...]
    actions: Array  # [T, B, A], as the network chose them: before any shift, scaling or clipping
    rewards: Array  # [T, B]
    terminated: Array  # [T, B] the episode is over: nothing follows
    truncated: Array  # [T, B] the episode was cut, and did not terminate
    valid: Array  # [T, B] False where a copy took no step; such padding only follows an episode's end
    tails: Observations  # each [K, ...], in the order of `tail_mask().nonzero()`
    state: Array | None = None  # [B, S] the memory before the first step
    log_probs: Array | None = None  # [T, B] under the policy that acted

    def tail_mask(self) -> Array:
        """[T, B] True for the steps whose next observation is one of the `tails`."""
        mask = self.truncated.copy()
        mask[-1] = self.valid[-1] & ~self.terminated[-1]
        return mask

    def continues(self) -> Array:
        """[T, B] True where the copy's next step belongs to the same episode."""
        continues: Array = self.valid & ~(self.terminated | self.truncated)
        return continues


def join(rollouts: Sequence[Rollout]) -> Rollout:
    """Put rollouts side by side. Those of whole episodes, which differ in length, are padded."""
    if len(rollouts) == 1:
        return rollouts[0]
    length = max(len(rollout.valid) for rollout in rollouts)

    def side_by_side(arrays: Sequence[Array]) -> Array:
        def padded(array: Array) -> Array:
            return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])

        return np.concatenate([array if len(array) == length else padded(array) for array in arrays], axis=1)

    observations, actions, rewards, terminated, truncated, valid, tails, states, log_probs = zip(*rollouts, strict=True)
    by_time = np.concatenate([rollout.tail_mask().nonzero()[0] for rollout in rollouts]).argsort(kind="stable")
    return Rollout(
        tuple(map(side_by_side, zip(*observations, strict=True))),
        side_by_side(actions),
        side_by_side(rewards),
        side_by_side(terminated),
        side_by_side(truncated),
        side_by_side(valid),
        tuple(np.concatenate(part)[by_time] for part in zip(*tails, strict=True)),
        None if states[0] is None else np.concatenate(states),
        None if log_probs[0] is None else side_by_side(log_probs),
    )
