"""Proximal policy optimisation, with the clipped ratio (Schulman et al. 2017)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, Traits, explained_variance, recorded
from distac.experience.returns import gae
from distac.options import option

if TYPE_CHECKING:
    from torch import Tensor

    from distac.experience.batch import Batch, Sequences
    from distac.nets.model import Model


@dataclass(frozen=True, kw_only=True)
class PPO(Algorithm):
    traits: ClassVar[Traits] = Traits(one_pass=False, off_policy=True, log_probs=True)

    epochs: int = option(10, "passes over each round's steps", at_least=1)
    batch_size: int = option(256, "steps in each minibatch", at_least=1)
    clip: float = option(0.2, "how far the probability ratio may gain by leaving 1", above=0)
    target_kl: float | None = option(0.05, "end a round's epochs once the policy has moved this far", above=0)
    gae_lambda: float = option(0.95, "0 is the one-step TD error, 1 is Monte Carlo", at_least=0, at_most=1)
    entropy: float = option(0.0, "the weight of the entropy bonus", at_least=0)
    critic_weight: float = option(0.5, "the weight of the critic's loss", at_least=0)

    def losses(self, model: Model, batch: Batch, context: Context) -> Iterator[Phase]:
        assert batch.log_probs is not None
        with model.no_grad():
            _, values, next_values = model.unroll(batch)
        advantages = gae(batch.rewards, values, next_values, batch.discounts, batch.continues, self.gae_lambda)
        returns = advantages + values
        explained = explained_variance(batch, advantages, returns)
        if batch.valid.sum() > 1:
            advantages = advantages - batch.mean(advantages)
            advantages = advantages / (batch.mean(advantages.square()).sqrt() + 1e-8)

        for epoch in range(self.epochs):
            pieces = batch.minibatches(self.batch_size, context.rng, advantages, returns, batch.log_probs)
            for piece, extras in pieces:
                phase = self.loss(model, piece, *extras)
                if epoch and self.target_kl is not None and phase.diagnostics["kl"] > self.target_kl:
                    return  # every step has been used at least once
                yield phase._replace(diagnostics={**phase.diagnostics, "explained_variance": explained})

    @recorded
    def loss(self, model: Model, piece: Sequences, advantages: Tensor, returns: Tensor, old_log_probs: Tensor) -> Phase:
        policy, values = model.evaluate(piece)
        log_ratios = (policy.log_prob(piece.actions) - old_log_probs) * piece.valid
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - self.clip, 1 + self.clip)

        actor_loss = -piece.mean((ratios * advantages).minimum(clipped * advantages))
        critic_loss = piece.mean((returns - values).square())
        entropy = piece.mean(policy.entropy())

        loss = actor_loss + self.critic_weight * critic_loss - self.entropy * entropy
        diagnostics = {
            "actor_loss": actor_loss,
            "critic_loss": critic_loss,
            "entropy": entropy,
            "kl": piece.mean(ratios - 1 - log_ratios),  # an unbiased estimate of KL(old, new)
            "clip_fraction": piece.mean(ratios != clipped),
        }
        return Phase(("actor", "critic"), loss, diagnostics)
