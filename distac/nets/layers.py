"""Dense layers. With small networks the cost is in calls, not arithmetic, so these make as few as they can."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_WORTH_A_FUNCTION = 8192  # elements: below this, a custom autograd function costs more than it saves


def tanh(x: Tensor) -> Tensor:
    """torch.tanh of a fresh tensor, which it may overwrite. On AMD processors NumPy's is ten times as fast."""
    if not x.is_cpu or type(x) is not Tensor:  # the latter while it is traced for export
        return x.tanh()
    if not x.requires_grad:
        array = x.numpy()
        np.tanh(array, out=array)
        return x
    result: Tensor = _Tanh.apply(x) if x.numel() >= _WORTH_A_FUNCTION else x.tanh()  # type: ignore[no-untyped-call]
    return result


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        y = torch.from_numpy(np.tanh(x.detach().numpy()))
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"tanh": tanh, "relu": torch.relu_, "elu": functional.elu_}


def initialized(layer: Any, gain: float = math.sqrt(2)) -> Any:
    """Orthogonal weights. Biases keep torch's random start: at zero, a constant input would leave every ReLU dead."""
    nn.init.orthogonal_(layer.weight, gain)
    return layer


class Dense(nn.Module):
    """Hidden layers, each with the activation, then a plain output layer if `outputs` is given."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], activation: str, outputs: int | None = None, gain: float = 1.0
    ) -> None:
        super().__init__()
        sizes = [inputs, *hidden]
        self.hidden = nn.ModuleList(initialized(nn.Linear(*pair)) for pair in itertools.pairwise(sizes))
        self.output = None if outputs is None else initialized(nn.Linear(sizes[-1], outputs), gain)
        self.size = outputs or sizes[-1]
        # Plain lists: looking a parameter up on a module costs as much as a small matmul.
        self._layers: list[tuple[Any, Any, Callable[[Tensor], Tensor] | None]]
        self._layers = [(layer.weight, layer.bias, ACTIVATIONS[activation]) for layer in self.hidden]
        if self.output is not None:
            nn.init.zeros_(self.output.bias)
            self._layers.append((self.output.weight, self.output.bias, None))

    def forward(self, x: Tensor) -> Tensor:
        for weight, bias, activation in self._layers:
            x = functional.linear(x, weight, bias)
            if activation:
                x = activation(x)
        return x
