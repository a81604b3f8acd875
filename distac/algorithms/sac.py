"""Soft actor-critic, with twin critics and a learned temperature (Haarnoja et al. 2018)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, ReplayOptions, Traits, recorded
from distac.nets.architecture import Architecture
from distac.options import option

if TYPE_CHECKING:
    from torch import Tensor

    from distac.experience.batch import Parts, Transitions
    from distac.nets.model import Model


@dataclass(frozen=True, kw_only=True)
class SAC(ReplayOptions, Algorithm):
    traits: ClassVar[Traits] = Traits(
        Architecture("squashed", "q", critics=2, targets=True, temperature=True), one_pass=False, off_policy=True
    )

    tau: float = option(0.005, "the share of the way that the target critics move at each step", above=0, at_most=1)
    target_entropy: float = option(-1.0, "the entropy that the temperature aims for, per dimension of the action")
    temperature: float = option(0.1, "the temperature at the start", above=0)

    def losses(self, model: Model, batch: Transitions, context: Context) -> Iterator[Phase]:
        noise, next_noise = model.head.noise(context.rng, (2, len(batch.rewards)))
        yield self.critic_loss(model, context.target, batch, next_noise)
        yield (actor := self.actor_loss(model, batch.observations, noise))
        yield self.temperature_loss(model, actor.diagnostics["entropy"], batch.actions.shape[1])

    @recorded
    def critic_loss(self, model: Model, target: Model, batch: Transitions, noise: Tensor) -> Phase:
        observations, actions, rewards, discounts, next_observations = batch
        with model.no_grad():
            temperature = self.temperature * model.log_temperature.exp()
            next_actions, next_log_probs = model.policy(next_observations).sample_with_log_prob(noise)
            next_values = target.q(next_observations, next_actions).amin(0) - temperature * next_log_probs
            targets = rewards + discounts * next_values
        q = model.q(observations, actions)
        loss = 0.5 * (q - targets).square().mean(1).sum()
        return Phase(("critic",), loss, {"critic_loss": loss, "q": q.mean()}, target_step=self.tau)

    @recorded
    def actor_loss(self, model: Model, observations: Parts, noise: Tensor) -> Phase:
        temperature = self.temperature * model.log_temperature.detach().exp()
        actions, log_probs = model.policy(observations).sample_with_log_prob(noise)
        loss = (temperature * log_probs - model.q(observations, actions).amin(0)).mean()
        entropy = -log_probs.detach().mean()
        return Phase(("actor",), loss, {"actor_loss": loss, "entropy": entropy, "temperature": temperature})

    @recorded
    def temperature_loss(self, model: Model, entropy: Tensor, dimensions: int) -> Phase:
        """The paper's gradient for the temperature, applied to its logarithm, which keeps it positive."""
        return Phase(("temperature",), model.log_temperature * (entropy - self.target_entropy * dimensions), {})
