"""How sure a mean is."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from distac.experience.rollout import Array

CONFIDENCE = 0.95


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's t interval. One value alone gives none, and so (NaN, NaN)."""
    from scipy.special import stdtrit

    if len(values) < 2:
        return math.nan, math.nan
    half = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * statistics.stdev(values) / math.sqrt(len(values))
    return statistics.fmean(values) - half, statistics.fmean(values) + half


def bootstrap_interval(values: Array) -> tuple[Array, Array]:
    """The percentile interval of the mean over the first axis, which must hold two or more."""
    from scipy.stats import bootstrap

    found = bootstrap((values,), np.mean, n_resamples=1000, confidence_level=CONFIDENCE, method="percentile", rng=0)
    return found.confidence_interval.low, found.confidence_interval.high
