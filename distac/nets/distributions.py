"""Distributions over actions [..., A], lean enough to build at every step.

Sampling takes its noise as an argument, so that a whole rollout's is drawn at once, from the worker's own generator.
"""

import math
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Policy(Protocol):
    def sample(self, noise: Tensor) -> Tensor: ...

    def mode(self) -> Tensor: ...

    def log_prob(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


class Categorical:
    """Independent choices, from logits [..., choices, options]. Gumbel noise makes the largest one a sample."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits
        self._log_probs: Tensor | None = None

    @property
    def log_probs(self) -> Tensor:
        if self._log_probs is None:
            # Along any axis but the last: torch's kernel for that one is ten times slower when it is short.
            self._log_probs = self.logits.transpose(0, -1).log_softmax(0).transpose(0, -1)
        return self._log_probs

    def sample(self, noise: Tensor) -> Tensor:
        return (self.logits + noise).argmax(-1)

    def mode(self) -> Tensor:
        return self.logits.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(-1, actions[..., None]).sum((-2, -1))

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum((-2, -1))


class Gaussian:
    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self, noise: Tensor) -> Tensor:
        return torch.addcmul(self.mean, self.log_std.exp(), noise)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        return _normal_log_prob((actions - self.mean) / self.log_std.exp(), self.log_std)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _LOG_SQRT_2PI)).sum(-1).expand(self.mean.shape[:-1])


class Mixed:
    """Choices and continuous numbers together. An action is the choices, as floats, then the numbers."""

    def __init__(self, choices: Categorical, numbers: Gaussian) -> None:
        self.choices, self.numbers = choices, numbers

    def sample(self, noise: Tensor) -> Tensor:
        split = noise.shape[-1] - self.numbers.mean.shape[-1]
        chosen = self.choices.sample(noise[..., :split].view_as(self.choices.logits))
        return torch.cat([chosen, self.numbers.sample(noise[..., split:])], -1)

    def mode(self) -> Tensor:
        return torch.cat([self.choices.mode(), self.numbers.mode()], -1)

    def log_prob(self, actions: Tensor) -> Tensor:
        split = self.choices.logits.shape[-2]
        return self.choices.log_prob(actions[..., :split].long()) + self.numbers.log_prob(actions[..., split:])

    def entropy(self) -> Tensor:
        return self.choices.entropy() + self.numbers.entropy()


class Squashed:
    """tanh of a Gaussian (Haarnoja et al. 2018, appendix C)."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.gaussian = Gaussian(mean, log_std)

    def sample(self, noise: Tensor) -> Tensor:
        return self.gaussian.sample(noise).tanh()

    def mode(self) -> Tensor:
        return self.gaussian.mean.tanh()

    def sample_with_log_prob(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Both carry the gradient, through the reparameterisation."""
        u = self.gaussian.sample(noise)
        log_slope = 2 * (math.log(2) - u - functional.softplus(-2 * u))  # log(1 - tanh(u)^2), without the overflow
        return u.tanh(), _normal_log_prob(noise, self.gaussian.log_std + log_slope)


class Deterministic:
    """One action in [-1, 1], which explores by added noise."""

    def __init__(self, action: Tensor) -> None:
        self.action = action

    def sample(self, noise: Tensor) -> Tensor:
        return (self.action + noise).clamp(-1, 1)

    def mode(self) -> Tensor:
        return self.action


def _normal_log_prob(z: Tensor, log_std: Tensor) -> Tensor:
    return (-0.5 * z * z - (log_std + _LOG_SQRT_2PI)).sum(-1)
