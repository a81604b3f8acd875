"""Actions of any space, as the network sees them: some choices, numbered from 0, then some continuous numbers.

A continuous number with two bounds spans them as it goes from -1 to 1. With one bound it counts from 1 inside that
bound, and with none it is used as it is. Every action is clipped into its space on the way out.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from distac.envs.spaces import Leaf, Space, assemble, categories, leaves
from distac.errors import InputError
from distac.experience.rollout import Array

_NO_BOUND = 1e9  # a bound this large stands for infinity, as the largest float32 often does


class ActionLayout:
    def __init__(self, space: Space) -> None:
        self.space = space
        self._leaves = [leaf for _, leaf in leaves(space, "action")]
        boxes = [leaf for leaf in self._leaves if isinstance(leaf, spaces.Box)]
        self.sizes = [int(n) for leaf in self._leaves if not isinstance(leaf, spaces.Box) for n in categories(leaf)[1]]
        self.continuous = sum(box.low.size for box in boxes)
        if not self.sizes and not self.continuous:
            raise InputError("The action space is empty: the agent could do nothing.")
        bounds = [np.zeros((2, 0), bool), *(_real(np.stack([box.low.ravel(), box.high.ravel()])) for box in boxes)]
        self.has_bound = np.concatenate(bounds, 1)  # [2, continuous]: below, and above
        self.bounded = bool(self.has_bound.all())
        # [choices, the most options of any]: False where a choice has fewer
        self.options = np.arange(max(self.sizes, default=0)) < np.array(self.sizes, int)[:, None]
        self.decoders = list(self._make_decoders())
        self._one_choice = isinstance(space, spaces.Discrete) and space.start == 0 and space.dtype == np.int64

    def __reduce__(self) -> tuple[Any, ...]:
        return ActionLayout, (self.space,)

    def stacked(self, actions: Array) -> Any:
        """Turn the network's [N, A] into N actions, stacked as Gymnasium's vector environments take them."""
        if self.space is self._leaves[0]:
            return self.decoders[0].decode(actions)
        return assemble(self.space, (each.decode(actions) for each in self.decoders))

    def split(self, actions: Array) -> list[Any]:
        """Turn the network's [N, A] into a list of N actions."""
        if self._one_choice:
            return list(actions.flat)
        columns = [_rows(leaf, each.decode(actions)) for leaf, each in zip(self._leaves, self.decoders, strict=True)]
        if self.space is self._leaves[0]:
            return columns[0]
        return [assemble(self.space, iter(values)) for values in zip(*columns, strict=True)]

    def mask(self, given: Any, count: int = 1) -> Array:
        """Turn the masks of `count` observations into [count, *options.shape], True where an option is allowed."""
        try:
            flat = np.concatenate(
                [np.reshape(piece, (count, -1)) for piece in mask_pieces(self.space, given, count)], 1
            )
            mask = np.zeros((count, *self.options.shape), bool)
            mask[:, self.options] = flat.reshape(count, sum(self.sizes))
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"An action mask for {self.space} must hold {sum(self.sizes)} flags, one for each option of each "
                f"choice, but this one is {np.array2string(np.array(given, object), threshold=20)}."
            ) from None
        return mask

    def _make_decoders(self) -> Iterator["Decoder"]:
        choice, number = 0, len(self.sizes)
        for leaf in self._leaves:
            size = math.prod(leaf.shape or ())
            if isinstance(leaf, spaces.Box):
                yield BoxDecoder(leaf, slice(number, number := number + size))
            else:
                yield ChoiceDecoder(leaf, slice(choice, choice := choice + size))


class ChoiceDecoder:
    def __init__(self, leaf: Leaf, columns: slice) -> None:
        self.columns, self.shape, self.dtype = columns, leaf.shape or (), np.dtype(leaf.dtype)
        self.starts = categories(leaf)[0]
        self._shifted = bool(self.starts.any())

    def decode(self, actions: Array) -> Array:
        values = actions[:, self.columns] + self.starts if self._shifted else actions[:, self.columns]
        return values.astype(self.dtype).reshape(-1, *self.shape)


class BoxDecoder:
    def __init__(self, box: spaces.Box, columns: slice) -> None:
        self.columns, self.shape, self.dtype = columns, box.shape, np.dtype(box.dtype)
        self.low, self.high = low, high = box.low.ravel().astype(np.float64), box.high.ravel().astype(np.float64)
        self.whole = self.dtype.kind != "f"
        has_low, has_high = _real(low), _real(high)
        bottom = np.where(has_low, low, np.where(has_high, high - 2, -1))
        top = np.where(has_high, high, bottom + 2)
        # Whole numbers get equal shares of the range.
        self.centre, self.radius = (top + bottom) / 2, (top - bottom + self.whole) / 2

    def decode(self, actions: Array) -> Array:
        values = np.minimum(np.maximum(self.centre + self.radius * actions[:, self.columns], self.low), self.high)
        decoded: Array = (np.rint(values) if self.whole else values).astype(self.dtype)
        return decoded.reshape(len(actions), *self.shape)


Decoder = ChoiceDecoder | BoxDecoder


def _real(bound: Array) -> Array:
    real: Array = np.abs(bound.astype(np.float64)) < _NO_BOUND
    return real


def _rows(leaf: Leaf, values: Array) -> list[Any]:
    """A Discrete's actions are NumPy integers, as its `sample` gives. Every other leaf's are arrays, if only 0-d."""
    if values.ndim == 1 and not isinstance(leaf, spaces.Discrete):
        return [values[row, ...] for row in range(len(values))]
    return list(values)


def mask_pieces(space: Space, mask: Any, count: int) -> Iterator[Any]:
    """A mask is one flat array, or is nested as Gymnasium's `space.sample(mask)` takes it."""
    if isinstance(space, spaces.Box):
        return
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        for key, child in space.items():
            yield from mask_pieces(child, mask.get(key), count)
    elif isinstance(space, spaces.Tuple) and isinstance(mask, tuple) and len(mask) == len(space):
        for child, piece in zip(space, mask, strict=True):
            yield from mask_pieces(child, piece, count)
    elif _nested(mask) and (count == 1 or isinstance(mask, tuple)):
        for piece in mask:
            yield from mask_pieces(space, piece, count)
    elif mask is not None:
        yield mask


def _nested(mask: Any) -> bool:
    return isinstance(mask, Sequence) and len(mask) > 0 and isinstance(mask[0], list | tuple | np.ndarray)
