"""Clipping, then Adam or RMSprop, over the flat buffer.

This calls the operator behind torch's fused Adam, and its functional RMSprop. Building a torch.optim optimiser would
import the compiler, which takes a second, and sorting its lists at each step costs more than a small network's step.
"""

import math
from typing import Any

import numpy as np
import torch
from torch.optim.rmsprop import rmsprop

from distac.config import Config
from distac.nets.flat import Flat

ADAM: dict[str, Any] = {"beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
RMSPROP: dict[str, Any] = {"alpha": 0.99, "eps": 1e-5, "weight_decay": 0.0, "momentum": 0.0, "centered": False}


class _Group:
    def __init__(self, flat: Flat, name: str, rate: float) -> None:
        self.weights, self.gradient, self.rate = flat.weights[flat.spans[name]], flat.gradient[flat.spans[name]], rate
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.clock = torch.zeros((), device=self.weights.device)  # torch's own count, for Adam's bias correction
        self.steps = 0
        # The same memory, through NumPy where that can reach it: a call there costs a fraction of one in torch.
        self.gradient_view: Any = self.gradient.numpy() if self.gradient.is_cpu else self.gradient
        self.clock_view: Any = self.clock.numpy() if self.clock.is_cpu else self.clock


class Optimizer:
    def __init__(self, flat: Flat, config: Config) -> None:
        self.config = config
        self.groups = {
            name: _Group(flat, name, config.critic_lr if name == "critic" else config.actor_lr) for name in flat.spans
        }

    @property
    def steps(self) -> int:
        """The critic's steps; the actor's, where there is no critic."""
        return self.groups.get("critic", next(iter(self.groups.values()))).steps

    def tensors(self) -> dict[str, torch.Tensor]:
        """What a checkpoint holds, beside each group's `steps`."""
        kinds = ("mean", "square", "clock")
        return {
            f"optimizer/{name}/{kind}": getattr(group, kind) for name, group in self.groups.items() for kind in kinds
        }

    @np.errstate(all="ignore")
    def step(self, names: tuple[str, ...], rate_share: float = 1.0) -> float | None:
        """Step these groups alone. Return their gradient's norm before clipping; None, and no step, if not finite."""
        groups, limit = [self.groups[name] for name in names], self.config.max_grad_norm
        norm = math.sqrt(sum([group.gradient_view.dot(group.gradient_view).item() for group in groups]))
        if not math.isfinite(norm):
            return None
        for group in groups:
            if limit is not None and norm > limit:
                group.gradient_view *= limit / norm
            group.steps += 1
            weights, gradient, rate = [group.weights], [group.gradient], group.rate * rate_share
            square, clock, beta1 = [group.square], [group.clock], self.config.adam_beta1
            if self.config.optimizer == "adam":
                group.clock_view[...] = group.steps
                torch._fused_adam_(weights, gradient, [group.mean], square, [], clock, lr=rate, beta1=beta1, **ADAM)
            else:
                rmsprop(weights, gradient, square, [], [], clock, foreach=False, lr=rate, **RMSPROP)
        return norm
