"""Each loss against a slow, literal form of its paper's equation, one step at a time."""

import copy
import functools
import math

import numpy as np
import pytest
import torch
from torch import distributions

from distac.algorithms.base import Context
from distac.experience.batch import Batch
from tests import toys
from tests.parts import assemble

GAMMA = 0.9
CONTINUOUS = functools.partial(toys.Walk, continuous=True)


class Case:
    """One rollout of one copy, and networks that have since moved away from those that acted."""

    def __init__(self, algorithm, env=toys.Walk, iteration=2, spread=0.4, **options):
        options = {"rollout": 20, "hidden": [8], "envs_per_worker": 1, "normalize": False, "gamma": GAMMA} | options
        job, server, (worker,) = assemble(algorithm, env, **options)
        self.rollout, _ = worker.collector.collect(1.0)
        self.model, self.target, self.behaviour = server.learner.model, server.learner.target, worker.model
        torch.manual_seed(0)
        self.target.flat.weights.normal_(0, 0.4)
        self.model.flat.weights.normal_(0, spread)
        self.batch = Batch.of(self.rollout, GAMMA, 1.0)
        self.rng = np.random.default_rng(0)
        batch = self.batch.transitions() if hasattr(job.algorithm, "replay_size") else self.batch
        self.phases = list(
            job.algorithm.losses(self.model, batch, Context(copy.deepcopy(self.rng), self.target, iteration))
        )

        self.steps = range(len(self.rollout.valid))
        self.s = [(observation,) for observation in self.batch.observations[0]]
        tails = dict(zip(self.batch.tail_index.tolist(), self.batch.tails[0], strict=True))
        self.next_s = [(tails[t][None],) if t in tails else self.s[(t + 1) % len(self.s)] for t in self.steps]
        self.a, self.r = self.batch.actions, self.rollout.rewards[:, 0].tolist()
        self.gamma = [0 if terminated else GAMMA for terminated in self.rollout.terminated[:, 0]]

    def pi(self, observation, model=None):
        policy = (model or self.model).policy(observation)
        if hasattr(policy, "logits"):
            return distributions.Categorical(logits=policy.logits[0, 0])
        return distributions.Normal(policy.mean[0, 0], policy.log_std[0].exp())

    def log_pi(self, t, model=None):
        return self.pi(self.s[t], model).log_prob(self.a[t, 0, 0])

    def v(self, observation):
        return self.model.value(observation)[0]

    def delta(self, t):
        return (self.r[t] + self.gamma[t] * self.v(self.next_s[t]) - self.v(self.s[t])).item()

    def onward(self, t):
        ends = [k for k in self.steps if k >= t and not self.rollout.continues()[k, 0]]
        return range(t, ends[0] + 1 if ends else len(self.steps))

    def gae(self, t, lambda_):
        return sum((GAMMA * lambda_) ** (k - t) * self.delta(k) for k in self.onward(t))

    def critic_term(self, t, advantage):
        return (self.v(self.s[t]).item() + advantage - self.v(self.s[t])) ** 2

    def check(self, number, groups, term):
        """The phase has the mean term's value and gradient, and reaches no other parameters."""
        phase, flat = self.phases[number], self.model.flat
        literal = sum(map(term, self.steps)) / len(self.steps)
        assert phase.groups == groups
        assert phase.loss.item() == pytest.approx(literal.item(), rel=1e-4, abs=1e-5)
        flat.gradient.zero_()
        flat.backward(phase.loss, phase.groups)
        for name, span in flat.spans.items():
            if name in groups:
                gradients = torch.autograd.grad(
                    literal, flat.parameters[name], retain_graph=True, materialize_grads=True
                )
                expected = torch.cat([gradient.ravel() for gradient in gradients])
                assert expected.abs().max() > 0
                torch.testing.assert_close(flat.gradient[span], expected, rtol=1e-3, atol=1e-4)
            else:
                assert not flat.gradient[span].any()


@pytest.mark.parametrize("env", [toys.Walk, CONTINUOUS])
@pytest.mark.parametrize(("algorithm", "lambda_"), [("a2c", 0.95), ("td-ac", 0)])
def test_advantage_actor_critic(algorithm, lambda_, env):
    c = Case(algorithm, env, entropy=0.1, **({"gae_lambda": lambda_} if lambda_ else {}))
    assert c.rollout.terminated.any()
    assert c.rollout.truncated.any()

    def term(t):
        advantage = c.gae(t, lambda_)
        return -c.log_pi(t) * advantage + 0.5 * c.critic_term(t, advantage) - 0.1 * c.pi(c.s[t]).entropy()

    c.check(0, ("actor", "critic"), term)


def test_reinforce():
    c = Case("reinforce", rollout="episode", entropy=0)
    c.check(0, ("actor",), lambda t: -c.log_pi(t) * sum(GAMMA ** (k - t) * c.r[k] for k in c.onward(t)))


@pytest.mark.parametrize("env", [toys.Walk, CONTINUOUS])
def test_q_actor_critic(env):
    c = Case("q-ac", env, entropy=0)
    noise = c.model.head.noise(c.rng, (20,))

    def q(observation, action):
        return c.model.q(observation, action.reshape(1, 1))[0, 0]

    def term(t):
        pi = c.pi(c.next_s[t])
        if env is CONTINUOUS:
            expected = q(c.next_s[t], pi.mean + pi.stddev * noise[t])
        else:
            expected = sum(pi.probs[a] * q(c.next_s[t], torch.tensor(a)) for a in range(2))
        taken = q(c.s[t], c.a[t])
        return -c.log_pi(t) * taken.item() + (c.r[t] + c.gamma[t] * expected.item() - taken) ** 2

    c.check(0, ("actor", "critic"), term)


@pytest.mark.parametrize("env", [toys.Walk, CONTINUOUS])
def test_ppo(env):
    c = Case(
        "ppo",
        env,
        epochs=1,
        batch_size=20,
        entropy=0.1,
        gae_lambda=0.8,
        clip=0.2,
        spread=0.15 if env is CONTINUOUS else 0.4,
    )
    advantages = np.array([c.gae(t, 0.8) for t in c.steps])
    scaled = (advantages - advantages.mean()) / advantages.std()

    def term(t):
        ratio = (c.log_pi(t) - c.log_pi(t, c.behaviour).item()).exp()
        surrogate = min(ratio * scaled[t], ratio.clamp(0.8, 1.2) * scaled[t])
        return -surrogate + 0.5 * c.critic_term(t, advantages[t]) - 0.1 * c.pi(c.s[t]).entropy()

    assert 0 < c.phases[0].diagnostics["clip_fraction"] < 1
    c.check(0, ("actor", "critic"), term)


def test_ppo_stops_its_epochs_at_the_kl_limit():
    assert len(Case("ppo", epochs=3, batch_size=10, target_kl=None).phases) == 6
    assert len(Case("ppo", epochs=3, batch_size=10, target_kl=1e-4).phases) == 2


def test_impala():
    c = Case("impala", entropy=0.1, max_rho=1.2, max_c=0.9, gae_lambda=1)
    ratios = [(c.log_pi(t) - c.log_pi(t, c.behaviour)).exp().item() for t in c.steps]
    assert min(ratios) < 0.9
    assert max(ratios) > 1.2

    def correction(s):
        traces = {t: math.prod(min(0.9, ratio) for ratio in ratios[s:t]) for t in c.onward(s)}
        return sum(GAMMA ** (t - s) * trace * min(1.2, ratios[t]) * c.delta(t) for t, trace in traces.items())

    def term(t):
        advantage = min(1.2, ratios[t]) * (c.delta(t) + (GAMMA * correction(t + 1) if t + 1 in c.onward(t) else 0))
        return -c.log_pi(t) * advantage + 0.5 * c.critic_term(t, correction(t)) - 0.1 * c.pi(c.s[t]).entropy()

    c.check(0, ("actor", "critic"), term)


def test_sac():
    c = Case("sac", CONTINUOUS, temperature=0.3)
    noise, next_noise = c.model.head.noise(c.rng, (2, 20))
    alpha = 0.3 * c.model.log_temperature.exp().item()

    def sample(observation, epsilon):
        gaussian = c.model.policy(observation).gaussian
        normal = distributions.Normal(gaussian.mean.double(), gaussian.log_std.double().exp())
        u = normal.mean + normal.stddev * epsilon
        return u.tanh().float(), (normal.log_prob(u) + 2 * u.cosh().log()).sum()  # 1 - tanh^2 = cosh^-2

    def critic(t):
        action, log_prob = sample(c.next_s[t], next_noise[t])
        y = c.r[t] + c.gamma[t] * (min(c.target.q(c.next_s[t], action)) - alpha * log_prob).item()
        return sum(0.5 * (q[0] - y) ** 2 for q in c.model.q(c.s[t], c.a[t]))

    def actor(t):
        action, log_prob = sample(c.s[t], noise[t])
        return alpha * log_prob - min(c.model.q(c.s[t], action))[0]

    c.check(0, ("critic",), critic)
    c.check(1, ("actor",), actor)
    c.check(2, ("temperature",), lambda t: -c.model.log_temperature * (sample(c.s[t], noise[t])[1].item() - 1))
    assert [phase.target_step for phase in c.phases] == [0.005, 0, 0]


def test_td3():
    c = Case("td3", CONTINUOUS, target_noise=0.6)
    noise = c.model.head.noise(c.rng, (20,))

    def critic(t):
        action = (c.target.policy(c.next_s[t]).mode() + (0.6 * noise[t]).clamp(-0.5, 0.5)).clamp(-1, 1)
        y = c.r[t] + c.gamma[t] * min(c.target.q(c.next_s[t], action)).item()
        return sum((q[0] - y) ** 2 for q in c.model.q(c.s[t], c.a[t]))

    c.check(0, ("critic",), critic)
    c.check(1, ("actor",), lambda t: -c.model.q(c.s[t], c.model.policy(c.s[t]).mode())[0, 0])
    assert [phase.target_step for phase in c.phases] == [0, 0.005]
    assert [phase.groups for phase in Case("td3", CONTINUOUS, iteration=3).phases] == [("critic",)]


def test_double_dqn():
    c = Case("dqn", target_every=2)

    def q(model, observation):
        return model.policy(observation).logits[0, 0]

    def term(t):
        y = c.r[t] + c.gamma[t] * q(c.target, c.next_s[t])[q(c.model, c.next_s[t]).argmax()].item()
        return (y - q(c.model, c.s[t])[c.a[t, 0, 0]]) ** 2

    assert any(q(c.target, s).argmax() != q(c.model, s).argmax() for s in c.next_s)
    c.check(0, ("critic",), term)
    assert c.phases[0].target_step == 1
    assert Case("dqn", target_every=2, iteration=3).phases[0].target_step == 0
