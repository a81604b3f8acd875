"""All of a model's parameters in one buffer, and their gradients in another.

Sending, averaging, clipping and the optimiser's step are then one operation each, whatever the number of layers.
"""

from collections.abc import Collection, Iterable, Mapping

import torch
from torch import nn


class Flat:
    def __init__(self, groups: Mapping[str, Iterable[nn.Parameter]]) -> None:
        """Turn the parameters into views of the buffer, group after group. Frozen ones stay outside."""
        self.parameters = {name: [each for each in group if each.requires_grad] for name, group in groups.items()}
        self.weights = torch.cat([each.detach().ravel() for group in self.parameters.values() for each in group])
        self.gradient = torch.zeros_like(self.weights)
        self.spans: dict[str, slice] = {}
        end = 0
        for name, group in self.parameters.items():
            start = end
            for parameter in group:
                span = slice(end, end := end + parameter.numel())
                parameter.data = self.weights[span].view(parameter.shape)
                parameter.grad = self.gradient[span].view(parameter.shape)
            self.spans[name] = slice(start, end)

    def backward(self, loss: torch.Tensor, groups: Collection[str]) -> None:
        """Add the loss's gradient to these groups' part of `gradient`. No other parameter gets any."""
        loss.backward(inputs=[parameter for name in groups for parameter in self.parameters[name]])

    def set_gradient(self, loss: torch.Tensor, groups: Collection[str]) -> None:
        """The same, in place of what those groups had."""
        parameters = [parameter for name in groups for parameter in self.parameters[name]]
        for parameter, gradient in zip(
            parameters, torch.autograd.grad(loss, parameters, materialize_grads=True), strict=True
        ):
            parameter.grad.copy_(gradient)  # type: ignore[union-attr]
