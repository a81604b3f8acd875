"""REINFORCE (Williams 1992): each action's log-probability, weighted by the return that followed it. No critic."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from distac.algorithms.base import Algorithm, Context, Phase, Traits, recorded
from distac.experience.returns import discounted_sums
from distac.nets.architecture import Architecture
from distac.options import option

if TYPE_CHECKING:
    from distac.experience.batch import Batch
    from distac.nets.model import Model


@dataclass(frozen=True, kw_only=True)
class Reinforce(Algorithm):
    traits: ClassVar[Traits] = Traits(Architecture(critic=None), whole_episodes=True)

    entropy: float = option(0.0, "the weight of the entropy bonus", at_least=0)

    def losses(self, model: Model, batch: Batch, context: Context) -> Iterator[Phase]:
        yield self.loss(model, batch)

    @recorded
    def loss(self, model: Model, batch: Batch) -> Phase:
        policy = model.unroll_policy(batch.observations, batch.state, batch.continues)
        # With no critic to bootstrap from, a truncated episode's return ends where the episode did.
        returns = discounted_sums(batch.rewards, batch.discounts * batch.continues)

        actor_loss = -batch.mean(policy.log_prob(batch.actions) * returns)
        entropy = batch.mean(policy.entropy())
        return Phase(("actor",), actor_loss - self.entropy * entropy, {"actor_loss": actor_loss, "entropy": entropy})
