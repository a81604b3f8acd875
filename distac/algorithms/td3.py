"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018)."""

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

_WARM_UP_NOISE = 0.6  # around a new actor's action of about 0, this covers [-1, 1] about as widely as uniform noise


@dataclass(frozen=True, kw_only=True)
class TD3(ReplayOptions, Algorithm):
    traits: ClassVar[Traits] = Traits(
        Architecture("deterministic", "q", critics=2, targets=True), one_pass=False, off_policy=True
    )

    tau: float = option(0.005, "the share of the way that the targets move at each actor step", above=0, at_most=1)
    policy_delay: int = option(2, "critic steps for each actor step", at_least=1)
    action_noise: float = option(0.1, "the deviation of the exploring noise, on actions in [-1, 1]", at_least=0)
    target_noise: float = option(0.2, "the deviation of the noise that smooths the target action", at_least=0)
    target_noise_clip: float = option(0.5, "the clip on that noise", at_least=0)

    def exploration(self, steps: int) -> float:
        return _WARM_UP_NOISE if steps < self.learning_starts else self.action_noise

    def losses(self, model: Model, batch: Transitions, context: Context) -> Iterator[Phase]:
        noise = model.head.noise(context.rng, batch.rewards.shape, self.target_noise)
        yield self.critic_loss(model, context.target, batch, noise)
        if context.iteration % self.policy_delay == 0:
            yield self.actor_loss(model, batch.observations)

    @recorded
    def critic_loss(self, model: Model, target: Model, batch: Transitions, noise: Tensor) -> Phase:
        observations, actions, rewards, discounts, next_observations = batch
        with model.no_grad():
            noise = noise.clamp(-self.target_noise_clip, self.target_noise_clip)
            next_actions = target.policy(next_observations).sample(noise)
            targets = rewards + discounts * target.q(next_observations, next_actions).amin(0)
        q = model.q(observations, actions)
        loss = (q - targets).square().mean(1).sum()
        return Phase(("critic",), loss, {"critic_loss": loss, "q": q.mean()})

    @recorded
    def actor_loss(self, model: Model, observations: Parts) -> Phase:
        loss = -model.q(observations, model.policy(observations).mode(), critics=1).mean()
        return Phase(("actor",), loss, {"actor_loss": loss}, target_step=self.tau)
