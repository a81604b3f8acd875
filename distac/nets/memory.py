"""An LSTM or a GRU, with its whole state in one tensor [B, S]."""

import torch
from torch import Tensor, nn


class Memory(nn.Module):
    def __init__(self, kind: str, inputs: int, size: int) -> None:
        super().__init__()
        self.size, self._lstm = size, kind == "lstm"
        self.state_size = 2 * size if self._lstm else size  # an LSTM's output, then its cell
        self.cell = nn.LSTMCell(inputs, size) if self._lstm else nn.GRUCell(inputs, size)
        for parameter in self.cell.parameters():
            nn.init.orthogonal_(parameter) if parameter.ndim == 2 else nn.init.zeros_(parameter)

    def step(self, features: Tensor, state: Tensor) -> Tensor:
        """The next state. Its first `size` columns are the output."""
        if self._lstm:
            output, cell = state.chunk(2, 1)
            return torch.cat(self.cell.forward(features, (output, cell)), 1)  # type: ignore[arg-type]
        next_state: Tensor = self.cell.forward(features, state)  # type: ignore[arg-type,assignment]
        return next_state

    def unroll(self, features: Tensor, state: Tensor, continues: Tensor) -> Tensor:
        """The state [T, B, S] after each step of features [T, B, F]. It is cleared where an episode does not go on."""
        states = []
        for step_features, kept in zip(features, continues[..., None], strict=True):
            states.append(self.step(step_features, state))
            state = states[-1] * kept
        return torch.stack(states)
