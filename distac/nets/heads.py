"""From an actor's outputs to its distribution, and the noise with which each kind explores."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distac.envs.actions import ActionLayout
from distac.experience.rollout import Array
from distac.nets.distributions import Categorical, Deterministic, Gaussian, Mixed, Squashed

MASKED = -1e30  # the logit of a forbidden option: finite, so that 0 * log(0) is 0
_RANDOM_PICK = 1e20  # noise that drowns any Q value, but not the mask
_REACH = 1.1  # of a Gaussian's mean: a little past a bound, so that the bound itself can be the best action
_SATURATED = 2.5  # where tanh is 0.987
_LOG_STD_RANGE = (-20.0, 2.0)


def squash(outputs: Tensor) -> Tensor:
    """tanh, with no gradient that would push a saturated output further out.

    Adam would follow that gradient however small it got, until tanh was too flat for the output ever to come back.
    """
    if outputs.requires_grad:
        outward = outputs.detach().where(outputs.detach().abs() > _SATURATED, 0)
        outputs.register_hook(lambda gradient: gradient.where(gradient * outward >= 0, 0))
    return outputs.tanh()


class Head(nn.Module):
    def __init__(self, kind: str, actions: ActionLayout, initial_std: float) -> None:
        super().__init__()
        self.kind, self._options, self._numbers = kind, actions.options.shape, actions.continuous
        self._logits = actions.options.size
        self.size = self._logits + self._numbers * (2 if kind == "squashed" else 1)
        if kind == "stochastic" and self._numbers:
            self.log_std = nn.Parameter(torch.full((self._numbers,), math.log(initial_std)))
        self._uneven, self._bounded = not actions.options.all(), actions.bounded
        self.has_bound = nn.Buffer(torch.from_numpy(actions.has_bound), persistent=False)
        self.exists = nn.Buffer(torch.from_numpy(actions.options), persistent=False)

    def forward(self, outputs: Tensor, mask: Tensor | None, shape: tuple[int, ...] = (-1,)) -> Any:
        """The distribution, with leading axes of this shape, from outputs [N, size]."""
        if not self._numbers:
            return self._choices(outputs, mask, shape)
        numbers = (outputs[:, self._logits :] if self._logits else outputs).view(*shape, self.size - self._logits)
        if self.kind == "deterministic":
            return Deterministic(squash(numbers))
        if self.kind == "squashed":
            mean, log_std = numbers.chunk(2, -1)
            return Squashed(mean, log_std.clamp(*_LOG_STD_RANGE))
        gaussian = Gaussian(self._mean(numbers), self.log_std)
        return Mixed(self._choices(outputs[:, : self._logits], mask, shape), gaussian) if self._logits else gaussian

    def _mean(self, outputs: Tensor) -> Tensor:
        """Keep the mean near the bounds. Far outside, every sample is clipped alike, and nothing pulls it back."""
        if self._bounded:
            return _REACH * squash(outputs)
        below, above = self.has_bound
        towards_bound = (below & (outputs < 0)) | (above & (outputs >= 0))
        return _REACH * squash(outputs.clone()).where(towards_bound, outputs)

    def _choices(self, outputs: Tensor, mask: Tensor | None, shape: tuple[int, ...]) -> Categorical:
        logits = outputs.view(*shape, *self._options)
        if mask is not None:
            logits = logits.where(mask.view_as(logits), MASKED)
        elif self._uneven:
            logits = logits.where(self.exists, MASKED)
        return Categorical(logits)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...], amount: float = 1.0) -> Tensor:
        return torch.from_numpy(self.draw(rng, shape, amount)).to(self.exists.device)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], amount: float = 1.0) -> Array:
        """Noise for `sample`. `amount` is the chance of a random action if greedy, and otherwise a scale."""
        noise: Array
        if self.kind == "greedy":
            noise = (rng.random((*shape, 1, 1)) < amount) * rng.random((*shape, *self._options)) * _RANDOM_PICK
        elif not self._numbers:
            noise = amount * rng.gumbel(size=(*shape, *self._options))
        else:
            pieces = [rng.gumbel(size=(*shape, self._logits)), rng.standard_normal((*shape, self._numbers))]
            noise = amount * np.concatenate(pieces, -1)
        return noise.astype(np.float32)
