import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from distac.experience.returns import discounted_sums, gae, vtrace

cases = given(st.integers(1, 9), st.integers(1, 4), st.floats(0, 1), st.floats(0, 1), st.integers(0, 999))


def episode_ends_anywhere(length, copies, gamma, seed):
    rng = np.random.default_rng(seed)
    rewards, values, next_values = torch.tensor(rng.normal(size=(3, length, copies)))
    ending = torch.tensor(rng.integers(5, size=(length, copies)))  # 0 terminates, 1 truncates
    continues = (ending > 1).double()
    next_values[:-1] = torch.where(ending[:-1] > 1, values[1:], next_values[:-1])
    return rewards, values, next_values, gamma * (ending != 0).double(), continues


def rest_of_episode(continues, t, copy):
    while True:
        yield t
        if t + 1 == len(continues) or not continues[t, copy]:
            return
        t += 1


@cases
def test_gae_is_the_literal_sum(length, copies, gamma, lambda_, seed):
    rewards, values, next_values, discounts, continues = inputs = episode_ends_anywhere(length, copies, gamma, seed)
    deltas, found = rewards + discounts * next_values - values, gae(*inputs, lambda_)
    for t, copy in np.ndindex(length, copies):
        literal = sum((gamma * lambda_) ** (k - t) * deltas[k, copy] for k in rest_of_episode(continues, t, copy))
        assert found[t, copy] == pytest.approx(float(literal), abs=1e-9)


@cases
def test_vtrace_is_the_literal_sum(length, copies, gamma, lambda_, seed):
    rewards, values, next_values, discounts, continues = inputs = episode_ends_anywhere(length, copies, gamma, seed)
    ratios = torch.tensor(np.random.default_rng(seed).lognormal(size=(length, copies)))
    rhos, cs = ratios.clamp(max=1.5), lambda_ * ratios.clamp(max=1)
    deltas = rhos * (rewards + discounts * next_values - values)
    targets, advantages = vtrace(*inputs, rhos, cs)
    for t, b in np.ndindex(length, copies):
        terms = (gamma ** (k - t) * cs[t:k, b].prod() * deltas[k, b] for k in rest_of_episode(continues, t, b))
        assert targets[t, b] == pytest.approx(float(values[t, b] + sum(terms)), abs=1e-9)
        following = targets[t + 1, b] if t + 1 < length and continues[t, b] else next_values[t, b]
        literal = rhos[t, b] * (rewards[t, b] + discounts[t, b] * following - values[t, b])
        assert advantages[t, b] == pytest.approx(float(literal), abs=1e-9)


@cases
def test_vtrace_on_policy_is_the_n_step_return(length, copies, gamma, _, seed):
    rewards, _, next_values, discounts, continues = inputs = episode_ends_anywhere(length, copies, gamma, seed)
    targets, _ = vtrace(*inputs, torch.ones_like(rewards), torch.ones_like(rewards))
    for t, b in np.ndindex(length, copies):
        steps = list(rest_of_episode(continues, t, b))
        last = steps[-1]
        bootstrap = gamma ** (last - t) * discounts[last, b] * next_values[last, b]
        literal = sum(gamma ** (k - t) * rewards[k, b] for k in steps) + bootstrap
        assert targets[t, b] == pytest.approx(float(literal), abs=1e-9)


def test_worked_example():
    rewards, values = torch.tensor([[1.0, 0, 0, 1, 0], [0.5, 0.4, 0.3, 0.2, 0.1]])[..., None]
    continues = torch.tensor([1.0, 1, 1, 1, 0])[:, None]
    inputs = rewards, values, values.roll(-1), 0.99 * continues, continues
    assert gae(*inputs, 0).ravel().tolist() == pytest.approx([0.896, -0.103, -0.102, 0.899, -0.1], abs=1e-6)
    returns = torch.tensor([1 + 0.99**3, 0.99**2, 0.99, 1, 0])[:, None]
    torch.testing.assert_close(gae(*inputs, 1), returns - values)
    torch.testing.assert_close(discounted_sums(rewards, 0.99 * continues), returns)
    assert rewards.ravel().tolist() == [1, 0, 0, 1, 0]
