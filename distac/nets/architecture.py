"""Which networks an algorithm needs, and which spaces they fit. The driver reads this, so it imports no torch."""

from typing import Literal, NamedTuple

from distac.envs.actions import ActionLayout
from distac.envs.images import Image

ENCODERS = ("auto", "mlp", "nature", "a3c", "small")
_LEAST_SIDE = {"nature": 36, "a3c": 20}
_NATURE_FROM = 64


class Architecture(NamedTuple):
    # stochastic: categorical and Gaussian. squashed: a Gaussian through tanh. greedy: Q(s, a) for each action.
    policy: Literal["stochastic", "squashed", "deterministic", "greedy"] = "stochastic"
    critic: Literal["value", "q", None] = "value"
    critics: int = 1
    targets: bool = False  # a slow copy of the networks
    temperature: bool = False  # a learned weight for the entropy

    @property
    def sequential(self) -> bool:
        """Whether the networks can go over sequences on one trunk, as memory and shared layers need."""
        return self.policy == "stochastic" and self.critic != "q"

    def misfit(self, actions: ActionLayout) -> str | None:
        """The kind of actions that these networks need, if those given are of another."""
        one_choice = len(actions.sizes) == 1 and not actions.continuous
        if self.policy == "greedy":
            return None if one_choice else "one discrete choice"
        if self.policy != "stochastic":
            return None if not actions.sizes and actions.bounded else "continuous actions with finite bounds"
        if self.critic == "q" and actions.sizes and not one_choice:
            return "one discrete choice, or continuous actions"
        return None


def image_encoder(encoder: str, image: Image) -> str:
    if encoder != "auto":
        return encoder
    return "nature" if min(image.height, image.width) >= _NATURE_FROM else "small"


def least_side(encoder: str) -> int:
    return _LEAST_SIDE.get(encoder, 1)
