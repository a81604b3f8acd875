import functools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.testing import assert_close

import distac
from distac.experience.batch import Batch
from tests import toys
from tests.parts import assemble


def test_a_new_policys_actions_spread_by_the_initial_deviation():
    env = functools.partial(toys.Walk, continuous=True)
    _, _, (worker,) = assemble("a2c", env, initial_std=0.2, envs_per_worker=10, rollout=100)
    assert worker.collector.collect(1.0)[0].actions.std() == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize("memory", ["lstm", "gru"])
def test_stepped_memory_equals_unrolled(memory):
    _, _, (worker,) = assemble("ppo", toys.Walk, memory=memory, envs_per_worker=3, rollout=11)
    model = worker.model.requires_grad_(False)
    model.flat.weights.normal_(0, 0.3)
    state = torch.from_numpy(model.initial_state(3))
    for _ in range(3):  # the state is carried from one rollout to the next
        batch = Batch.of(worker.collector.collect(1.0)[0], 0.9, 1.0)
        assert_close(batch.state, state)
        policy, values, next_values = model.unroll(batch)
        tails = dict(zip(batch.tail_index.tolist(), batch.tails[0], strict=True))
        assert 0 < batch.continues.sum() < batch.continues.numel()
        for t in range(11):
            observations = (batch.observations[0][t],)
            assert_close(model.value(observations, state), values[t])
            stepped, state = model.step(observations, state)
            assert_close(stepped.logits, policy.logits[t])
            assert_close(stepped.log_prob(batch.actions[t]), batch.log_probs[t])
            for copy in range(3):
                if (tail := tails.get(3 * t + copy)) is not None:
                    assert_close(model.value((tail[None],), state[copy, None])[0], next_values[t, copy])
            state = state * batch.continues[t, :, None]


@pytest.mark.parametrize(
    ("shape", "encoder", "filters"),
    [
        ((4, 84, 84), "auto", [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3)]),
        ((84, 84, 3), "a3c", [(16, 3, 8, 8), (32, 16, 4, 4)]),
        ((42, 42), "auto", [(32, 1, 3, 3), (32, 32, 3, 3), (32, 32, 3, 3)]),
        ((2, 7, 7, 3), "auto", [(16, 6, 3, 3)]),
        ((7, 7, 3), "mlp", []),
    ],
)
def test_images_stay_bytes_and_get_their_encoder(shape, encoder, filters):
    space = spaces.Box(0, 255, shape, np.uint8)
    _, _, (worker,) = assemble("a2c", lambda: toys.Cue(space), encoder=encoder, rollout=2)
    assert [tuple(each.shape) for each in worker.model.parameters() if each.ndim == 4] == filters
    assert worker.collector.collect(1.0)[0].observations[0].dtype == np.uint8


def test_an_image_and_a_vector_are_mixed_by_a_hidden_layer():
    image = spaces.Box(0, 255, (7, 7, 3), np.uint8)
    jobs = [assemble("a3c", functools.partial(toys.Cue, each))[0] for each in (image, spaces.Tuple([image, toys.UNIT]))]
    assert [len(job.config.hidden) for job in jobs] == [0, 1]


class Peeking(nn.Module):
    """Checks what it is given, and has frozen weights and dropout as a pretrained network might."""

    def __init__(self, space):
        super().__init__()
        self.space, self.frozen, self.dropout = space, nn.Linear(6, 16).requires_grad_(False), nn.Dropout(0.5)
        self.last = nn.Linear(16, 8)

    def forward(self, observation):
        (grid, kind), picture = observation["pair"], observation["picture"]
        assert grid.shape[1:] == self.space["pair"][0].shape == (2, 3)
        assert picture.shape[1:] == self.space["picture"].shape == (3, 8, 9)
        assert kind.shape[1:] == (4,)
        assert kind.sum(1).eq(1).all()
        return self.last(self.dropout(self.frozen(grid.flatten(1))))


def test_own_encoder_learns_and_loads(train):
    pair = spaces.Tuple([spaces.Box(-1, 1, (2, 3)), spaces.Discrete(4)])
    space = spaces.Dict(pair=pair, picture=spaces.Box(0, 255, (8, 9, 3), np.uint8))
    run = train("a2c", lambda: toys.Cue(space), encoder=Peeking, steps=3000)
    assert distac.evaluate(distac.load(run.path), toys.Cue(space), 20).mean_return == 1


def test_encoder_without_a_path_must_be_given_again(train):
    def encoder(space):
        return nn.Linear(space.shape[0], 4)

    run = train("a2c", toys.Cue, encoder=encoder, steps=100)
    with pytest.raises(distac.InputError, match="encoder="):
        distac.load(run.path)
    assert distac.load(run.path, encoder=encoder).act(toys.ZERO) in (0, 1)
