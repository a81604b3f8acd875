"""An algorithm from outside the package: advantage-weighted regression (Peng et al. 2019), on fresh rollouts.

python examples/own_algorithm.py
distac train examples/own_algorithm.py:WeightedRegression CartPole-v1 --beta 0.05 --steps 100000
"""

from dataclasses import dataclass
from typing import ClassVar

import distac
from distac.algorithms.base import Algorithm, Phase, Traits
from distac.experience.returns import gae
from distac.options import option


@dataclass(frozen=True)
class WeightedRegression(Algorithm):
    traits: ClassVar[Traits] = Traits()  # a stochastic actor and a critic of values, with gradients shipped
    defaults: ClassVar[dict] = {"rollout": 8, "actor_lr": 0.002, "critic_lr": 0.005}

    beta: float = option(0.1, "the temperature of the weights", above=0)  # this becomes the flag --beta

    def losses(self, model, batch, context):
        policy, values, next_values = model.unroll(batch)
        advantages = gae(batch.rewards, values, next_values, batch.discounts, batch.continues, 0.95)
        weights = (advantages / self.beta).exp().clamp(max=20)
        actor_loss = -batch.mean(weights * policy.log_prob(batch.actions))
        critic_loss = batch.mean((advantages + values.detach() - values).square())
        yield Phase(
            ("actor", "critic"), actor_loss + critic_loss, {"actor_loss": actor_loss, "critic_loss": critic_loss}
        )


if __name__ == "__main__":
    run = distac.train(WeightedRegression, "CartPole-v1", steps=60_000, workers=2, seed=1)
    print("score:", distac.evaluate(run.path).mean_return)
