import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions
from torch.testing import assert_close

from distac.envs.actions import ActionLayout
from distac.nets.heads import Head, squash

BOX = spaces.Box(-1, 1, (2,))
OUTPUTS = torch.randn(6, 8, generator=torch.Generator().manual_seed(0))


def draw(kind, space, outputs, mask=None, amount=1.0):
    head = Head(kind, ActionLayout(space), 0.5).requires_grad_(False)
    if hasattr(head, "log_std"):
        head.log_std.copy_(torch.tensor([-1.0, 0.5]))
    policy = head(outputs[:, : head.size].contiguous(), mask)
    return policy, head.noise(np.random.default_rng(0), (len(outputs),), amount)


def test_choices_of_unequal_size_with_numbers():
    policy, noise = draw("stochastic", spaces.Tuple([spaces.MultiDiscrete([2, 3]), BOX]), OUTPUTS)
    actions = policy.sample(noise)
    first, second = (distributions.Categorical(logits=OUTPUTS[:, columns]) for columns in (slice(2), slice(3, 6)))
    normal = distributions.Normal(1.1 * OUTPUTS[:, 6:].tanh(), torch.tensor([-1.0, 0.5]).exp())
    expected = first.log_prob(actions[:, 0]) + second.log_prob(actions[:, 1]) + normal.log_prob(actions[:, 2:]).sum(1)
    assert_close(policy.log_prob(actions), expected)
    assert_close(policy.entropy(), first.entropy() + second.entropy() + normal.entropy().sum(1))
    assert_close(policy.mode(), torch.column_stack([first.mode, second.mode, normal.mode]))


def test_masked_samples_follow_the_probabilities():
    mask = torch.tensor([True, False, True, True])
    policy, noise = draw("stochastic", spaces.Discrete(4), OUTPUTS[:1].repeat(40_000, 1), mask.repeat(40_000, 1, 1))
    expected = distributions.Categorical(logits=OUTPUTS[0, :4].masked_fill(~mask, -torch.inf))
    shares = policy.sample(noise).ravel().bincount() / 40_000
    assert shares[1] == 0
    assert_close(shares, expected.probs, atol=0.01, rtol=0)
    assert_close(policy.entropy()[0], expected.entropy())


def test_gaussian_samples_follow_the_density():
    policy, noise = draw("stochastic", BOX, OUTPUTS[:1].repeat(40_000, 1))
    samples = policy.sample(noise)
    assert_close(samples.mean(0), 1.1 * OUTPUTS[0, :2].tanh(), atol=0.03, rtol=0)
    assert_close(samples.std(0).log(), torch.tensor([-1.0, 0.5]), atol=0.02, rtol=0)


def test_a_gaussians_mean_stays_near_each_bound_that_there_is():
    space = spaces.Box(np.float32([0, -np.inf]), np.float32([np.inf, 0]))
    policy, _ = draw("stochastic", space, torch.tensor([[-50.0, -50], [50, 50]]))
    assert_close(policy.mode(), 1.1 * torch.tensor([[-1.0, -50], [50, 1]]))


def test_a_saturated_output_is_only_ever_pulled_back():
    outputs = torch.tensor([-4.0, -1, 1, 4], requires_grad=True)
    (gradient,) = torch.autograd.grad(squash(outputs * 1).sum(), outputs)  # descent lowers every output
    assert_close(gradient, (1 - outputs.detach().tanh() ** 2) * torch.tensor([0, 1, 1, 1]))


def test_squashed_gaussian():
    outputs = OUTPUTS.double() / 2
    policy, noise = draw("squashed", BOX, outputs)
    actions, log_probs = policy.sample_with_log_prob(noise.double())
    normal = distributions.Normal(outputs[:, :2], outputs[:, 2:4].exp())
    expected = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    assert_close(log_probs, expected.log_prob(actions).sum(1))
    assert_close(actions, policy.sample(noise.double()))


def test_epsilon_greedy_explores_evenly_among_the_allowed():
    q, mask = torch.tensor([[-500.0, 9000, 700, 3]]), torch.tensor([True, False, True, True])
    policy, noise = draw("greedy", spaces.Discrete(4), q.repeat(40_000, 1), mask.repeat(40_000, 1, 1), amount=0.3)
    assert (policy.sample(noise).ravel().bincount() / 40_000).tolist() == pytest.approx([0.1, 0, 0.8, 0.1], abs=0.01)
