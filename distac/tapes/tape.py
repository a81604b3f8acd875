"""A recording, bound to memory of its own: a list of calls that are ready to make."""

import contextvars
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distac.tapes.kernels import steps_for
from distac.tapes.recording import Block, Call, View, record
from distac.tapes.trees import leaves, mapped


class Tape:
    """Fill `inputs`, call `play`, and read `result`. Any other tensor that the function used is read as it is then."""

    def __init__(self, name: str, function: Callable[[list[Tensor]], Any], examples: Sequence[Tensor]) -> None:
        with torch.inference_mode(False):
            self.inputs = [example.detach().clone(memory_format=torch.contiguous_format) for example in examples]
            calls, result = record(name, lambda: function(self.inputs))
            memory = _allocate(calls)
            self.bytes = sum(map(len, set(memory.values()))) + sum(each.nbytes for each in self.inputs)

            def real(view: View | Tensor) -> Tensor:
                if isinstance(view, Tensor):
                    return view.detach()
                return memory[view.block].view(view.dtype).as_strided(*view.geometry)

            calls, self.result = mapped((View, Tensor), real, (calls, result))
            self._steps = [step for call in calls for step in steps_for(call)]
        with np.errstate(all="ignore"):  # as in torch; a gradient that is not finite is the optimiser's to notice
            self.play: Callable[[], None] = functools.partial(contextvars.copy_context().run, self._play)

    def _play(self) -> None:
        for step in self._steps:
            step()


def _allocate(calls: list[Call]) -> dict[Block, Tensor]:
    """A block takes over the memory of the latest one of its size to fall out of use, which is still in the cache."""
    memory, free, ending = dict[Block, Tensor](), defaultdict[int, list[Tensor]](list), defaultdict[float, Any](list)
    for number, call in enumerate(calls):
        for view in leaves(View, call.result):
            if (block := view.block) not in memory:
                spare = free[block.bytes]
                memory[block] = spare.pop() if spare else torch.empty(block.bytes, dtype=torch.uint8)
                ending[block.last].append(block)
        for block in ending.pop(number, ()):
            free[block.bytes].append(memory[block])
    return memory
