"""Dense layers. With small networks the cost is in calls, not arithmetic, so these make as few as they can.

`Dense.plain` is the definition. On a CPU the whole stack is one node of autograd's graph, over NumPy views of the same
parameters; tests/nets/test_layers.py holds its outputs and gradients equal to the definition's.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from distac.experience.rollout import Array
from distac.nets.products import product


class Activation(NamedTuple):
    plain: Callable[[Tensor], Tensor]
    in_place: Callable[[Array], object]
    slope: Callable[[Array], Array]  # from its output


ACTIVATIONS = {
    "tanh": Activation(torch.tanh, lambda x: np.tanh(x, out=x), lambda y: 1 - y * y),
    "relu": Activation(torch.relu, lambda x: torch.from_numpy(x).relu_(), lambda y: y > 0),
    "elu": Activation(functional.elu, lambda x: functional.elu_(torch.from_numpy(x)), lambda y: np.minimum(y, 0) + 1),
}


def initialized(layer: Any, gain: float = math.sqrt(2)) -> Any:
    """Orthogonal weights. Biases keep torch's random start: at zero, a constant input would leave every ReLU dead."""
    nn.init.orthogonal_(layer.weight, gain)
    return layer


class Dense(nn.Module):
    """Hidden layers, each with the activation, then a plain output layer if `outputs` is given."""

    low_precision = False  # bfloat16, in the hidden layers' products

    def __init__(
        self, inputs: int, hidden: Sequence[int], activation: str, outputs: int | None = None, gain: float = 1.0
    ) -> None:
        super().__init__()
        sizes = [inputs, *hidden]
        self.hidden = nn.ModuleList(initialized(nn.Linear(*pair)) for pair in itertools.pairwise(sizes))
        self.output = None if outputs is None else initialized(nn.Linear(sizes[-1], outputs), gain)
        self.size, self._activation = outputs or sizes[-1], ACTIVATIONS[activation]
        if self.output is not None:
            nn.init.zeros_(self.output.bias)
        # A plain list: looking a parameter up on a module costs as much as a small matmul.
        self._tensors, self._depth = list(self.parameters()), len(hidden)
        self._viewed_at, self._views = 0, list[tuple[Array, Array]]()

    def plain(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16) if self.low_precision else contextlib.nullcontext():
            for weight, bias in zip(self._tensors[: 2 * self._depth : 2], self._tensors[1::2], strict=False):
                x = self._activation.plain(functional.linear(x, weight, bias))
        x = x.to(self._tensors[0].dtype) if self._tensors else x
        return x if self.output is None else functional.linear(x, *self._tensors[-2:])

    def forward(self, x: Tensor) -> Tensor:
        # A tensor is of another class while it is traced for export.
        if not (x.is_cpu and type(x) is Tensor and x.dtype is torch.float32 and self._tensors):
            return self.plain(x)
        if torch.is_grad_enabled():
            outputs: Tensor = _Stack.apply(self, x, *self._tensors)  # type: ignore[no-untyped-call]
            return outputs
        return torch.from_numpy(self.activations(x.numpy(force=x.requires_grad))[-1])

    def activations(self, x: Array) -> list[Array]:
        """The input, then each layer's output."""
        if self._viewed_at != self._tensors[0].data_ptr():  # they move once, into the flat buffer
            arrays, self._viewed_at = [each.detach().numpy() for each in self._tensors], self._tensors[0].data_ptr()
            self._views = [(weight.T, bias) for weight, bias in zip(arrays[::2], arrays[1::2], strict=True)]
        found = [x]
        for transposed, bias in self._views:
            hidden = len(found) <= self._depth
            x = product(x, transposed, hidden and self.low_precision)
            x += bias
            if hidden:
                self._activation.in_place(x)
            found.append(x)
        return found

    @np.errstate(all="ignore")  # a gradient that is not finite is the optimiser's to notice
    def gradients(self, activations: list[Array], gradient: Array, of_input: bool) -> list[Array | None]:
        """Backpropagation: from the output's gradient, those of the input and of each parameter."""
        wanted = not getattr(self._tensors[0], "spared", False)  # see Flat.backward
        ones = np.ones(len(gradient), np.float32)  # a product sums columns faster than `sum` does
        found: list[Array | None] = []
        for layer in reversed(range(len(self._views))):
            bfloat16 = layer < self._depth and self.low_precision
            if layer < self._depth:
                gradient = gradient * self._activation.slope(activations[layer + 1])
            found += (ones.dot(gradient), product(gradient.T, activations[layer], bfloat16)) if wanted else (None, None)
            if layer or of_input:
                gradient = product(gradient, self._views[layer][0].T, bfloat16)
        return [gradient if of_input else None, *reversed(found)]


class _Stack(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: Dense, x: Tensor, *parameters: Tensor) -> Tensor:
        context.dense, context.activations = dense, dense.activations(x.detach().numpy())
        return torch.from_numpy(context.activations[-1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        found = context.dense.gradients(context.activations, gradient.numpy(), context.needs_input_grad[1])
        return None, *[each if each is None else torch.from_numpy(each) for each in found]
