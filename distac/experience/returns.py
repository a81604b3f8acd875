"""Returns and advantages. Every tensor is [T, B], and no result carries a gradient.

`discounts` is gamma, or 0 where the episode terminated: it says whether to bootstrap.
`continues` is 1, or 0 where the episode ended in any way: it says whether the trace goes on.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def discounted_sums(terms: Tensor, decays: Tensor) -> Tensor:
    """S_t = terms_t + decays_t * S_{t+1}, with S_T = 0."""
    sums = terms.detach().clone()
    rows, factors = sums.unbind(), decays.detach().unbind()
    for t in range(len(rows) - 2, -1, -1):
        rows[t].addcmul_(factors[t], rows[t + 1])
    return sums


def gae(
    rewards: Tensor, values: Tensor, next_values: Tensor, discounts: Tensor, continues: Tensor, lambda_: float
) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016).

        delta_t = r_t + gamma V(s_{t+1}) - V(s_t)
        A_t = sum_k (gamma lambda)^k delta_{t+k}

    Lambda 0 gives the TD error, and lambda 1 the n-step return less the value.
    """
    deltas = rewards + discounts * next_values - values.detach()
    return discounted_sums(deltas, lambda_ * discounts * continues)


def vtrace(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    discounts: Tensor,
    continues: Tensor,
    rhos: Tensor,
    cs: Tensor,
) -> tuple[Tensor, Tensor]:
    """V-trace targets and advantages (Espeholt et al. 2018), given the clipped importance ratios rho and c.

    v_t = V(s_t) + sum_k gamma^k (c_t ... c_{t+k-1}) rho_{t+k} delta_{t+k}
    A_t = rho_t (r_t + gamma v_{t+1} - V(s_t))
    """
    values = values.detach()
    deltas = rewards + discounts * next_values - values
    traces = discounts * continues
    corrections = discounted_sums(rhos * deltas, traces * cs)  # v_t - V(s_t)
    next_corrections = corrections.roll(-1, 0)
    next_corrections[-1] = 0
    return values + corrections, rhos * (deltas + traces * next_corrections)
