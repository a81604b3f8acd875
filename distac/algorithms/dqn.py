"""Deep Q-learning (Mnih et al. 2015), with double Q targets (van Hasselt et al. 2016).

The Q network is the actor here: its "logits" are the Q values, with those of masked actions far below any other.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, ReplayOptions, Traits, recorded
from distac.nets.architecture import Architecture
from distac.options import option

if TYPE_CHECKING:
    from distac.experience.batch import Transitions
    from distac.nets.model import Model


@dataclass(frozen=True, kw_only=True)
class DQN(ReplayOptions, Algorithm):
    traits: ClassVar[Traits] = Traits(Architecture("greedy", None, targets=True), one_pass=False, off_policy=True)

    target_every: int = option(50, "gradient steps between copies to the target network", at_least=1)
    epsilon: float = option(0.02, "the chance of a random action, once it has fallen from 1", at_least=0, at_most=1)
    epsilon_steps: int = option(10_000, "the steps over which it falls", at_least=1)

    def exploration(self, steps: int) -> float:
        return max(self.epsilon, 1 - (1 - self.epsilon) * steps / self.epsilon_steps)

    def losses(self, model: Model, batch: Transitions, context: Context) -> Iterator[Phase]:
        copy = context.iteration % self.target_every == 0
        yield self.loss(model, context.target, batch)._replace(target_step=float(copy))

    @recorded
    def loss(self, model: Model, target: Model, batch: Transitions) -> Phase:
        observations, actions, rewards, discounts, next_observations = batch

        with model.no_grad():
            best = model.policy(next_observations).mode()  # the trained network picks, and the target network values
            targets = rewards + discounts * target.policy(next_observations).logits[:, 0].gather(1, best)[:, 0]
        q = model.policy(observations).logits[:, 0].gather(1, actions)[:, 0]
        loss = (q - targets).square().mean()
        return Phase(("critic",), loss, {"critic_loss": loss, "q": q.mean()})
