"""Dense layers."""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from distac.errors import InputError

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"tanh": torch.tanh_, "relu": torch.relu_, "elu": functional.elu_}
_LARGE = 64  # a product with any side shorter would not win back the time that rounding takes


def initialized(layer: Any, gain: float = math.sqrt(2)) -> Any:
    """Orthogonal weights. Biases keep torch's random start: at zero, a constant input would leave every ReLU dead."""
    nn.init.orthogonal_(layer.weight, gain)
    return layer


def in_bfloat16(wanted: bool, x: Tensor) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast(x.device.type, torch.bfloat16) if wanted else contextlib.nullcontext()


def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported())
    return bool(torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def require_bfloat16(device: str) -> None:
    if not has_bfloat16(device):
        raise InputError(f"This {'GPU' if device == 'cuda' else 'processor'} has no bfloat16. Use --precision float32.")


class Dense(nn.Module):
    """Hidden layers, each with the activation, then a plain output layer if `outputs` is given."""

    low_precision = False  # bfloat16, in the hidden layers' large products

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

    def forward(self, x: Tensor) -> Tensor:
        layer: Any
        for layer in self.hidden:
            with in_bfloat16(self.low_precision and min(len(x), *layer.weight.shape) >= _LARGE, x):
                x = self._activation(layer(x)).float()
        return x if self.output is None else self.output(x)
