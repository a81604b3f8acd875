"""Soft actor-critic, with twin critics and a learned temperature (Haarnoja et al. 2018)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, ReplayOptions, Traits
from distac.nets.architecture import Architecture
from distac.options import option

if TYPE_CHECKING:
    from distac.experience.batch import Transitions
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
        observations, actions, rewards, discounts, next_observations = batch
        noise, next_noise = model.head.noise(context.rng, (2, len(rewards)))
        temperature = self.temperature * model.log_temperature.detach().exp()

        with model.no_grad():
            next_actions, next_log_probs = model.policy(next_observations).sample_with_log_prob(next_noise)
            next_values = context.target.q(next_observations, next_actions).amin(0) - temperature * next_log_probs
            targets = rewards + discounts * next_values
        q = model.q(observations, actions)
        critic_loss = 0.5 * (q - targets).square().mean(1).sum()
        yield Phase(("critic",), critic_loss, {"critic_loss": critic_loss, "q": q.mean()}, target_step=self.tau)

        new_actions, log_probs = model.policy(observations).sample_with_log_prob(noise)
        actor_loss = (temperature * log_probs - model.q(observations, new_actions).amin(0)).mean()
        entropy = -log_probs.detach().mean()
        yield Phase(("actor",), actor_loss, {"actor_loss": actor_loss, "entropy": entropy})

        # The paper's gradient for the temperature, applied to its logarithm, which keeps it positive.
        temperature_loss = model.log_temperature * (entropy - self.target_entropy * actions.shape[1])
        yield Phase(("temperature",), temperature_loss, {"temperature": temperature})
