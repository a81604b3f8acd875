import pytest
import torch
from torch import nn

from distac.config import Config
from distac.nets.flat import Flat
from distac.training.optimizer import Optimizer


def layers():
    torch.manual_seed(0)
    return nn.Linear(3, 4), nn.Linear(4, 1)


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_flat_step_is_torchs(name):
    (actor, critic), (plain_actor, plain_critic) = layers(), layers()
    flat = Flat({"actor": actor.parameters(), "critic": critic.parameters()})
    optimizer = Optimizer(flat, Config(optimizer=name, actor_lr=0.01, critic_lr=0.03, adam_beta1=0.5, max_grad_norm=2))
    groups = [{"params": plain_actor.parameters(), "lr": 0.01}, {"params": plain_critic.parameters(), "lr": 0.03}]
    plain = torch.optim.Adam(groups, betas=(0.5, 0.999)) if name == "adam" else torch.optim.RMSprop(groups, eps=1e-5)
    parameters = [*plain_actor.parameters(), *plain_critic.parameters()]
    for scale in (10, 0.1, 5, 0.01):
        x = scale * torch.randn(5, 3)
        flat.gradient.zero_()
        flat.backward(critic(actor(x)).square().mean(), ("actor", "critic"))
        plain.zero_grad()
        plain_critic(plain_actor(x)).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(parameters, 2).item()
        assert optimizer.step(("actor", "critic")) == pytest.approx(norm, rel=1e-4)
        plain.step()
        torch.testing.assert_close(flat.weights, nn.utils.parameters_to_vector(parameters))


def test_a_group_that_sits_out_does_not_move():
    actor, critic = layers()
    flat = Flat({"actor": actor.parameters(), "critic": critic.parameters()})
    optimizer = Optimizer(flat, Config())
    flat.gradient.fill_(1)
    optimizer.step(("actor", "critic"))
    before = flat.weights.clone()
    optimizer.step(("critic",))
    assert (flat.weights != before).tolist() == [False] * 16 + [True] * 5
