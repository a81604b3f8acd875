"""Advantage actor-critic (Mnih et al. 2016), with generalised advantage estimation (Schulman et al. 2016).

A3C and A2C are this one loss. They differ only in how many workers' gradients the server waits for.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, Traits, explained_variance, recorded
from distac.experience.returns import gae
from distac.options import option

if TYPE_CHECKING:
    from distac.experience.batch import Batch
    from distac.nets.model import Model


@dataclass(frozen=True, kw_only=True)
class A2C(Algorithm):
    traits: ClassVar[Traits] = Traits()

    gae_lambda: float = option(0.95, "0 is the one-step TD error, 1 is Monte Carlo", at_least=0, at_most=1)
    entropy: float = option(0.0, "the weight of the entropy bonus", at_least=0)
    critic_weight: float = option(0.5, "the weight of the critic's loss", at_least=0)

    def losses(self, model: Model, batch: Batch, context: Context) -> Iterator[Phase]:
        yield self.loss(model, batch)

    @recorded
    def loss(self, model: Model, batch: Batch) -> Phase:
        policy, values, next_values = model.unroll(batch)
        advantages = gae(batch.rewards, values, next_values, batch.discounts, batch.continues, self.gae_lambda)
        returns = advantages + values.detach()

        # Advantages are not scaled by their own batch's spread: the workers' mean gradient is then exactly
        # that of their joined batch.
        actor_loss = -batch.mean(policy.log_prob(batch.actions) * advantages)
        critic_loss = batch.mean((returns - values).square())
        entropy = batch.mean(policy.entropy())

        loss = actor_loss + self.critic_weight * critic_loss - self.entropy * entropy
        diagnostics = {
            "actor_loss": actor_loss,
            "critic_loss": critic_loss,
            "entropy": entropy,
            "explained_variance": explained_variance(batch, advantages, returns),
        }
        return Phase(("actor", "critic"), loss, diagnostics)
