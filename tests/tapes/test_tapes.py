"""Whatever a tape plays equals what torch computes, on data that the recording never saw."""

import copy
import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn import functional

import distac
from distac.algorithms.base import Context
from distac.experience.batch import Batch
from distac.experience.statistics import Statistics
from distac.tapes import library
from distac.tapes.kernels import KERNELS
from distac.tapes.library import CALLS_BEFORE_RECORDING, Tapes
from distac.tapes.recording import record
from distac.tapes.tape import Tape
from tests import toys
from tests.parts import assemble

CONTINUOUS = functools.partial(toys.Walk, continuous=True)
PICTURE = spaces.Dict(seen=spaces.Box(0, 255, (12, 12, 3), np.uint8), mode=spaces.Discrete(3))
MIXED = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, np.inf, (2,))])
PLACES = torch.tensor([2, 0, 2])

FUNCTIONS = {
    "arithmetic": lambda x, y: (1 - x) * y / (y.abs() + 2).sqrt() - (-x).exp() + (x.square() + 1).log() ** 3,
    "scaled": lambda x, y: x.add(y, alpha=2) + x.addcmul(x, y, value=3) + x.div(0.3, rounding_mode="floor"),
    "in place": lambda x, y: x.clone().mul_(y).clamp_(-1, 0.5).addcmul_(x, y).tanh_() + x.clamp(max=0),
    "choices": lambda x, y: x.where((x >= y).logical_and(x != 0), 2.0).minimum(y).masked_fill(y <= x.round(), 3),
    "comparisons": lambda x, y: (x > y) * x + (x < 0.5) * y + (x.round() == 0).float() + x.relu() + y.long() * 0.5,
    "sums": lambda x, y: x.sum(0) + x.mean(1).sum() + y.mean((0, 2))[:, None] + y.sum(-1, keepdim=True).amin(0),
    "sums of views": lambda x, y: x.transpose(0, 2).mean(1).T + y[:, :1].sum(1) + y[0, 0, 0].sum() + (y > 0).sum(1),
    "products": lambda x, y: functional.linear(x[0], y[1], y[2, :, 0]) @ x[1] + x[2].addmm(y[0, :, :4], y[1], beta=2),
    "softmax": lambda x, y: x.transpose(0, -1).log_softmax(0).transpose(0, -1) * y.log_softmax(1).exp(),
    "gather": lambda x, y: x.transpose(0, 1).gather(-1, y.argmax(-1, keepdim=True).transpose(0, 1)) * x.argmax(),
    "gather twice": lambda x, y: (
        x.gather(1, y.argmax(1, keepdim=True).expand_as(y)) + x[:, ::2].gather(0, PLACES[None, None]).sum()
    ),
    "indices": lambda x, y: x.index_select(0, PLACES).index_copy(0, PLACES[:2], y[:2]).roll(-1, 1).roll(2),
    "joins": lambda x, y: (
        torch.cat([x[:, 1:], y, x.new_zeros(3, 0, 5)], -2) * torch.stack([x[0, 0], y[1, 1]], -1).sum()
    ),
    "constants": lambda x, y: (
        x.clone().zero_() + torch.zeros(5) + torch.zeros_like(x).copy_(y) + x.clone().fill_(2) * x
    ),
    "zeros": lambda x, y: x.clone().index_fill_(0, PLACES, 0) + x.new_zeros(5) + functional.softplus(y),
    "large": lambda x, y: (x.repeat(40, 1, 30).flatten(0, 1) @ y.repeat(1, 50, 30)[0].T).mul(1e-2).tanh().relu(),
}


def with_gradients(function, inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = function(*inputs)
    return [result, *torch.autograd.grad(result.square().mean(), inputs, materialize_grads=True)]


def examples(seed):
    return list(torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(seed)))


@pytest.mark.parametrize(("name", "one_dnn"), [*((name, False) for name in FUNCTIONS), ("large", True)])
def test_a_tape_equals_torch_forwards_and_backwards(name, one_dnn, monkeypatch):
    monkeypatch.setattr("distac.tapes.kernels._ONE_DNN", one_dnn and torch.backends.mkldnn.is_available())
    function = functools.partial(with_gradients, FUNCTIONS[name])
    tape = Tape(name, function, examples(0))
    for seed in (1, 2):
        torch._foreach_copy_(tape.inputs, examples(seed))
        tape.play()
        torch.testing.assert_close(tape.result, function(examples(seed)), rtol=1e-4, atol=1e-4)


def test_those_functions_reach_every_kernel():
    calls = [
        call for f in FUNCTIONS.values() for call in record("", functools.partial(with_gradients, f, examples(0)))[0]
    ]
    assert not KERNELS.keys() - {call.operator.overloadpacket.__name__.removesuffix("_") for call in calls}


CASES = [
    *((algorithm, toys.Walk, {}) for algorithm in ("a2c", "impala", "ppo", "dqn", "q-ac", "reinforce")),
    *((algorithm, CONTINUOUS, {}) for algorithm in ("a2c", "ppo", "sac", "td3", "q-ac")),
    *((algorithm, toys.Masked, {}) for algorithm in ("a2c", "dqn")),
    ("a2c", toys.Walk, {"memory": "lstm"}),
    ("ppo", toys.Walk, {"memory": "gru", "activation": "elu"}),
    ("a2c", functools.partial(toys.Cue, PICTURE), {}),
    ("a2c", functools.partial(toys.Aim, MIXED, (np.array([1, 2]), np.ones(2, np.float32))), {}),
    ("sac", CONTINUOUS, {"hidden": [256, 256], "envs_per_worker": 16}),
]


@pytest.mark.parametrize(("algorithm", "env", "options"), CASES)
def test_each_algorithm_acts_and_learns_from_tapes_as_from_torch(algorithm, env, options, monkeypatch):
    monkeypatch.setattr(library, "CALLS_BEFORE_RECORDING", 1)
    fixed = {"rollout": 6} if algorithm != "reinforce" else {}
    fixed |= {"epochs": 1, "batch_size": 12} if algorithm == "ppo" else {}
    job, server, (worker,) = assemble(algorithm, env, **{"envs_per_worker": 4} | fixed | options)
    model, target = worker.model, server.learner.target if job.algorithm.traits.networks.targets else worker.model
    torch.manual_seed(0)

    def results(rollout, taped):
        model.tapes.enabled, kept, found = taped, model.tapes._tapes, []
        model.tapes._tapes = kept if taped else {}
        batch = Batch.of(rollout, 0.9, 0.5)
        batch = batch.transitions() if hasattr(job.algorithm, "replay_size") else batch
        for phase in job.algorithm.losses(model, batch, Context(np.random.default_rng(0), target, 2)):
            assert (phase.loss is None) == taped
            if not taped:
                model.flat.set_gradient(phase.loss, phase.groups)
            gradients = [model.flat.gradient[model.flat.spans[group]].clone() for group in phase.groups]
            found.append([gradients, {name: value.item() for name, value in phase.diagnostics.items()}])
        noise = model.head.draw(np.random.default_rng(0), rollout.valid.shape[1:])
        found.append(model.act(tuple(part[0] for part in rollout.observations), rollout.state, noise))
        model.tapes.enabled, model.tapes._tapes = True, kept
        return found

    for _ in range(4):
        rollout, tally = worker.collector.collect(1.0)
        model.flat.weights.normal_(0, 0.1)
        model.use(tally.statistics)
        torch.testing.assert_close(
            results(rollout, True), results(rollout, False), rtol=1e-3, atol=1e-4, equal_nan=True
        )


def warmed(model, observations):
    for _ in range(CALLS_BEFORE_RECORDING):
        model.act(observations, None, None)
    assert model.tapes._tapes
    return lambda model=model: model.act(observations, None, None)[0]


def test_a_tape_from_before_the_first_statistics_is_not_played_after():
    model, observations = assemble("sac", CONTINUOUS)[2][0].model, (np.full((1, 2), 3, np.float32),)
    act = warmed(model, observations)
    model.use(Statistics(5, np.ones(2), np.full(2, 0.01), 1.0))
    np.testing.assert_allclose(act(), model.policy((torch.tensor(observations[0]),)).mode().detach(), rtol=1e-4)


def test_a_copied_model_plays_its_own_weights():
    model = assemble("sac", CONTINUOUS)[2][0].model
    act = warmed(model, (np.ones((1, 2), np.float32),))
    before, other = act(), copy.deepcopy(model)
    model.flat.weights.mul_(2)
    np.testing.assert_allclose(act(other), before, rtol=1e-4)
    assert act() != pytest.approx(before)


def test_threads_may_share_an_agent(train):
    agent = distac.load(train("a2c", CONTINUOUS, steps=200))
    batches = np.random.default_rng(0).normal(size=(400, 300, 2))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(agent.act, batches))
    np.testing.assert_allclose(together, list(map(agent.act, batches)), atol=1e-5)


@pytest.mark.parametrize(
    "function", [lambda x: x if x.sum() > 0 else -x, lambda x: x[x > 0], lambda x: x + torch.from_numpy(np.ones(2))]
)
def test_what_a_tape_could_not_follow_is_refused(function):
    with pytest.raises(distac.InputError, match="loss cannot be @recorded"):
        Tape("loss", lambda inputs: function(*inputs), [torch.ones(2)])


def test_memory_is_used_again_and_past_the_limit_torch_does_the_work(monkeypatch):
    def chain(x):
        return functools.reduce(lambda total, _: total.tanh() + 1, range(50), x)

    monkeypatch.setattr(library, "_MOST_BYTES", 4000 * 3)
    tapes = Tapes(enabled=True)
    played = [[tapes.play(chain, torch.ones(size)) for _ in range(CALLS_BEFORE_RECORDING)][-1] for size in (1000, 2)]
    assert played[0] is not None and played[1] is None


def test_tanh_by_way_of_a_sigmoid_is_as_close_as_promised(monkeypatch):
    monkeypatch.setattr("distac.tapes.kernels._SLOW_TANH", True)
    x = np.append(np.linspace(-20, 20, 10**5), [-np.inf, np.inf, 0]).astype(np.float32)
    out = np.empty_like(x)
    for step in (steps := KERNELS["tanh"](out, x)):
        step()
    assert len(steps) > 1
    np.testing.assert_allclose(out, np.tanh(x.astype(float)), rtol=0, atol=2e-7)
