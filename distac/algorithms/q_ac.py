"""Q actor-critic (Sutton et al. 2000): REINFORCE, with a learned Q(s, a) of the current policy for the return."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, Traits, recorded
from distac.nets.architecture import Architecture
from distac.options import option

if TYPE_CHECKING:
    from torch import Tensor

    from distac.experience.batch import Batch, Transitions
    from distac.nets.model import Model


@dataclass(frozen=True, kw_only=True)
class QActorCritic(Algorithm):
    traits: ClassVar[Traits] = Traits(Architecture(critic="q"))

    entropy: float = option(0.0, "the weight of the entropy bonus", at_least=0)

    def losses(self, model: Model, batch: Batch, context: Context) -> Iterator[Phase]:
        transitions = batch.transitions()
        yield self.loss(model, transitions, model.head.noise(context.rng, transitions.rewards.shape))

    @recorded
    def loss(self, model: Model, batch: Transitions, noise: Tensor) -> Phase:
        observations, actions, rewards, discounts, next_observations = batch

        # The policy's Bellman equation: Q(s, a) = r + gamma E[Q(s', a')], with a' from the policy.
        with model.no_grad():
            next_policy = model.policy(next_observations)
            next_actions = next_policy.sample(noise)
            targets = rewards + discounts * model.expected_q(next_observations, next_policy, next_actions)
        (q,) = model.q(observations, actions)
        critic_loss = (q - targets).square().mean()

        policy = model.policy(observations)
        actor_loss = -(policy.log_prob(actions) * q.detach()).mean()
        entropy = policy.entropy().mean()

        loss = actor_loss - self.entropy * entropy + critic_loss
        diagnostics = {"actor_loss": actor_loss, "critic_loss": critic_loss, "entropy": entropy, "q": q.mean()}
        return Phase(("actor", "critic"), loss, diagnostics)
