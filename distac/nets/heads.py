"""From an actor's outputs to its distribution, and the noise with which each kind explores."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distac.envs.actions import ActionLayout
from distac.experience.rollout import Array
from distac.nets.distributions import Categorical, Deterministic, Gaussian, Mixed, Squashed

MASKED = -1e30  # the logit of a forbidden option: finite, so that 0 * log(0) is 0
_RANDOM_PICK = 1e20  # noise that drowns any Q value, but not the mask
_LOG_STD_RANGE = (-20.0, 2.0)


class Head(nn.Module):
    def __init__(self, kind: str, actions: ActionLayout) -> None:
        super().__init__()
        self.kind, self._options, self._numbers = kind, actions.options.shape, actions.continuous
        self._logits = actions.options.size
        self.size = self._logits + self._numbers * (2 if kind == "squashed" else 1)
        if kind == "stochastic" and self._numbers:
            self.log_std = nn.Parameter(torch.zeros(self._numbers))
        self._uneven = not actions.options.all()
        self.exists = nn.Buffer(torch.from_numpy(actions.options), persistent=False)

    def forward(self, outputs: Tensor, mask: Tensor | None, shape: tuple[int, ...] = (-1,)) -> Any:
        """The distribution, with leading axes of this shape, from outputs [N, size]."""
        if not self._numbers:
            return self._choices(outputs, mask, shape)
        numbers = (outputs[:, self._logits :] if self._logits else outputs).view(*shape, self.size - self._logits)
        if self.kind == "deterministic":
            return Deterministic(numbers.tanh())
        if self.kind == "squashed":
            mean, log_std = numbers.chunk(2, -1)
            return Squashed(mean, log_std.clamp(*_LOG_STD_RANGE))
        gaussian = Gaussian(numbers, self.log_std)
        return Mixed(self._choices(outputs[:, : self._logits], mask, shape), gaussian) if self._logits else gaussian

    def _choices(self, outputs: Tensor, mask: Tensor | None, shape: tuple[int, ...]) -> Categorical:
        logits = outputs.view(*shape, *self._options)
        if mask is not None:
            logits = logits.where(mask.view_as(logits), MASKED)
        elif self._uneven:
            logits = logits.where(self.exists, MASKED)
        return Categorical(logits)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...], amount: float = 1.0) -> Tensor:
        """Noise for `sample`. `amount` is the chance of a random action if greedy, and otherwise a scale."""
        noise: Array
        if self.kind == "greedy":
            noise = (rng.random((*shape, 1, 1)) < amount) * rng.random((*shape, *self._options)) * _RANDOM_PICK
        elif not self._numbers:
            noise = amount * rng.gumbel(size=(*shape, *self._options))
        else:
            pieces = [rng.gumbel(size=(*shape, self._logits)), rng.standard_normal((*shape, self._numbers))]
            noise = amount * np.concatenate(pieces, -1)
        return torch.from_numpy(noise.astype(np.float32)).to(self.exists.device)
