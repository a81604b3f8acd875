"""IMPALA (Espeholt et al. 2018): advantage actor-critic, with V-trace to correct for the workers' older policies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, Traits, explained_variance, recorded
from distac.experience.returns import vtrace
from distac.options import option

if TYPE_CHECKING:
    from distac.experience.batch import Batch
    from distac.nets.model import Model


@dataclass(frozen=True, kw_only=True)
class Impala(Algorithm):
    traits: ClassVar[Traits] = Traits(one_pass=False, off_policy=True, log_probs=True)

    max_rho: float = option(1.0, "the clip on the importance ratio in each TD error (the paper's rho bar)", above=0)
    max_c: float = option(1.0, "the clip on the importance ratio in the trace (the paper's c bar)", above=0)
    gae_lambda: float = option(1.0, "shortens the trace further, as in GAE", at_least=0, at_most=1)
    entropy: float = option(0.0, "the weight of the entropy bonus", at_least=0)
    critic_weight: float = option(0.5, "the weight of the critic's loss", at_least=0)

    def losses(self, model: Model, batch: Batch, context: Context) -> Iterator[Phase]:
        yield self.loss(model, batch)

    @recorded
    def loss(self, model: Model, batch: Batch) -> Phase:
        assert batch.log_probs is not None
        policy, values, next_values = model.unroll(batch)
        log_probs = policy.log_prob(batch.actions)
        ratios = (log_probs.detach() - batch.log_probs).exp()
        rhos, cs = ratios.clamp(max=self.max_rho), self.gae_lambda * ratios.clamp(max=self.max_c)
        targets, advantages = vtrace(batch.rewards, values, next_values, batch.discounts, batch.continues, rhos, cs)

        actor_loss = -batch.mean(log_probs * advantages)
        critic_loss = batch.mean((targets - values).square())
        entropy = batch.mean(policy.entropy())

        loss = actor_loss + self.critic_weight * critic_loss - self.entropy * entropy
        diagnostics = {
            "actor_loss": actor_loss,
            "critic_loss": critic_loss,
            "entropy": entropy,
            "explained_variance": explained_variance(batch, targets - values, targets),
            "rho": batch.mean(rhos),
        }
        return Phase(("actor", "critic"), loss, diagnostics)
