"""A model's tapes: one for each function and shape of arguments that keeps coming back."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from distac.tapes.tape import Tape
from distac.tapes.trees import mapped

CALLS_BEFORE_RECORDING = 8  # recording takes about as long as this many calls
_MOST_TAPES, _MOST_BYTES = 64, 2**28  # past these, torch does the work


class Tapes:
    """A recorded function's effect and result must follow from its arguments, and from tensors that stay in place."""

    def __init__(self, enabled: bool) -> None:
        self.enabled, self._lock = enabled, threading.Lock()
        self.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tapes, (self.enabled,)  # a copied model has memory of its own

    def clear(self) -> None:
        self._tapes: dict[Hashable, Any] = {}
        self._calls, self._room = Counter[Hashable](), _MOST_BYTES

    def play(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)`, whose tensors are overwritten by the next call; or None, if there is no tape yet."""
        tensors: list[Tensor] = []
        key = function, _signature(arguments, tensors)
        if not (tape := self._tapes.get(key)):
            if not (tape := self._record(key, lambda inputs: function(*_filled(arguments, inputs)), tensors)):
                return None
            self._tapes[key] = tape
        for kept, tensor in zip(tape.inputs, tensors, strict=True):
            kept.copy_(tensor)
        tape.play()
        return tape.result

    def on_arrays(self, function: Callable[..., Sequence[Tensor]], *arrays: NDArray[Any] | None) -> list[NDArray[Any]]:
        """Call a function of tensors, with no gradient. From NumPy to NumPy, a tape spares torch altogether."""
        key = function, *[None if array is None else array.shape for array in arrays]
        with self._lock:
            if found := self._tapes.get(key):
                tape, inputs, results = found
                for place, kept in inputs:
                    kept[...] = arrays[place]
                tape.play()
                return [result.copy() for result in results]

            places = [place for place, array in enumerate(arrays) if array is not None]
            tensors = [torch.from_numpy(arrays[place]) for place in places]

            @torch.no_grad()
            def call(inputs: list[Tensor]) -> Sequence[Tensor]:
                return function(*map(dict(zip(places, inputs, strict=True)).get, range(len(arrays))))

            if tape := self._record(key, call, tensors):
                inputs = [(place, kept.numpy()) for place, kept in zip(places, tape.inputs, strict=True)]
                self._tapes[key] = tape, inputs, [result.numpy() for result in tape.result]
            return [result.numpy() for result in call(tensors)]

    def _record(self, key: Any, function: Callable[[list[Tensor]], Any], examples: list[Tensor]) -> Tape | None:
        if not self.enabled or len(self._tapes) >= _MOST_TAPES:
            return None
        self._calls[key] += 1
        if self._calls[key] != CALLS_BEFORE_RECORDING or sum(each.nbytes for each in examples) > self._room:
            return None
        tape = Tape(key[0].__name__, function, examples)
        if tape.bytes > self._room:
            return None
        self._room -= tape.bytes
        return tape


def _signature(tree: Any, tensors: list[Tensor]) -> Hashable:
    """What a tape depends on, which is all but the tensors' values. Those are added to `tensors`.

    torch's own pytrees would take longer over this than a small tape takes to play.
    """
    if type(tree) is Tensor:
        tensors.append(tree)
        return tree.shape, tree.dtype
    if isinstance(tree, tuple):
        return tuple([_signature(child, tensors) for child in tree])
    if fields := getattr(type(tree), "__dataclass_fields__", None):
        return tuple([_signature(getattr(tree, name), tensors) for name in fields])
    signature: Hashable = tree
    return signature


def _filled(tree: Any, tensors: list[Tensor]) -> Any:
    """The same tree, with these tensors in place of its own."""
    left = iter(tensors)
    return mapped(Tensor, lambda each: next(left) if type(each) is Tensor else each, tree)  # a parameter stays
