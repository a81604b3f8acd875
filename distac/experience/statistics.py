"""Running statistics of observations and rewards, which add up exactly across workers."""

import math
from typing import NamedTuple

import numpy as np

from distac.experience.rollout import Array


class Statistics(NamedTuple):
    steps: int
    mean: Array  # [columns] float64: each number of an observation, then each channel of its images
    variance: Array  # [columns]
    return_square: float  # the mean square of the discounted sum of an episode's rewards so far

    @classmethod
    def empty(cls, columns: int) -> "Statistics":
        return cls(0, np.zeros(columns), np.zeros(columns), 0.0)

    def merge(self, other: "Statistics | None") -> "Statistics":
        """The statistics of both samples together (Chan et al. 1979)."""
        if other is None:
            return self
        steps = self.steps + other.steps
        share, gap = other.steps / steps, other.mean - self.mean
        return Statistics(
            steps,
            self.mean + share * gap,
            (1 - share) * (self.variance + share * gap * gap) + share * other.variance,
            (1 - share) * self.return_square + share * other.return_square,
        )

    @property
    def reward_scale(self) -> float:
        """The factor that brings returns to about 1.

        It divides by their root mean square: their deviation would be zero where every episode is alike.
        """
        return 1 / math.sqrt(self.return_square) if self.return_square > 0 else 1.0


def moments(rows: Array) -> tuple[Array, Array]:
    """The mean and variance of each column, in float64."""
    columns = rows.T.astype(np.float64, order="C")  # NumPy sums quickly only along a contiguous axis
    mean = columns.sum(1) / len(rows)
    columns -= mean[:, None]
    return mean, np.einsum("ij,ij->i", columns, columns) / len(rows)
