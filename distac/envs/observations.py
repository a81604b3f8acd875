"""Observations of any space, packed into a few arrays, so that nothing else need walk a nested space.

The parts, in order, each only if the space has any: the numbers of every Box and MultiBinary, as one vector; the
values of every Discrete and MultiDiscrete, as another; each image, as it came.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from distac.envs.images import Image, as_image
from distac.envs.spaces import Leaf, Path, Space, categories, field_name, leaves
from distac.errors import InputError
from distac.experience.rollout import Array, Observations
from distac.experience.statistics import moments

_PIXELS_SAMPLED = 2**16  # about this many values of a rollout's images go into the statistics


class Field(NamedTuple):
    """Where a leaf of the space is kept."""

    path: Path
    space: Leaf
    part: int
    columns: slice  # within a vector part; all of an image's
    image: Image | None

    @property
    def name(self) -> str:
        return field_name("observation", self.path)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape or ()

    @property
    def categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    def of(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation


class ObservationLayout:
    def __init__(self, space: Space) -> None:
        self.space = space
        fields = [
            Field(path, leaf, 0, slice(None), as_image(leaf) if isinstance(leaf, spaces.Box) else None)
            for path, leaf in leaves(space, "observation")
        ]
        numeric = [field for field in fields if not field.image and not field.categorical]
        categorical = [field for field in fields if field.categorical]
        self.parts: list[tuple[tuple[int, ...], np.dtype[Any]]] = []  # the shape and dtype of each
        placed = self._add_vector(numeric) | self._add_vector(categorical)
        for field in fields:
            if field.image:
                placed[field.path] = field._replace(part=len(self.parts))
                self.parts.append((field.shape, np.dtype(field.space.dtype)))
        if not any(math.prod(shape) for shape, _ in self.parts):
            raise InputError("The observation space is empty: the agent would see nothing.")

        self.fields = [placed[field.path] for field in fields]
        self.numbers = self.parts[0][0][0] if numeric else 0
        self.category_part = int(bool(numeric)) if categorical else None
        choices = [categories(field.space) for field in categorical] or [(np.zeros(0, np.int64),) * 2]
        self.starts, self.sizes = map(np.concatenate, zip(*choices, strict=True))
        self.images = {field.part: field.image for field in self.fields if field.image}
        self.columns = self.numbers + sum(image.channels for image in self.images.values())  # of the statistics
        self.bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in self.parts)
        self._float_parts = [part for part, (_, dtype) in enumerate(self.parts) if dtype.kind == "f"]

    def _add_vector(self, fields: list[Field]) -> dict[Path, Field]:
        placed, width = {}, 0
        for field in fields:
            columns = slice(width, width + math.prod(field.shape))
            placed[field.path], width = field._replace(part=len(self.parts), columns=columns), columns.stop
        if fields:
            self.parts.append(((width,), np.result_type(*(np.dtype(field.space.dtype) for field in fields))))
        return placed

    def empty(self, count: int) -> Observations:
        return tuple(np.zeros((count, *shape), dtype) for shape, dtype in self.parts)

    def view(self, parts: Observations, field: Field) -> Array:
        """[N, *field.shape], in place in `parts`."""
        part = parts[field.part]
        return part[:, field.columns].reshape(len(part), *field.shape)

    def writer(self, parts: Observations) -> Callable[[int, Any], None]:
        """A function that copies one observation into a row of `parts`."""
        views = [(field, self.view(parts, field)) for field in self.fields]

        def write(row: int, observation: Any) -> None:
            for field, view in views:
                try:
                    value = observation
                    for key in field.path:
                        value = value[key]
                    view[row] = value
                except (LookupError, TypeError, ValueError):
                    view[row] = self._read(field, observation, ())

        return write

    def batch_size(self, observation: Any) -> int | None:
        """How many observations this holds, stacked as Gymnasium's vector environments do; None if it is just one."""
        field = self.fields[0]
        shape = self._read(field, observation).shape
        return shape[0] if shape and shape[1:] == field.shape else None

    def pack(self, observations: Any, count: int) -> Observations:
        """Copy `count` stacked observations, or a single one, into new parts."""
        if len(self.fields) == 1:
            shape, dtype = self.parts[0]
            return (self._read(self.fields[0], observations, (count,)).astype(dtype, order="C").reshape(count, *shape),)
        parts = self.empty(count)
        for field in self.fields:
            self.view(parts, field)[:] = self._read(field, observations, (count,))
        return parts

    def _read(self, field: Field, observation: Any, leading: tuple[int, ...] | None = None) -> Array:
        """The field's value, as [*leading, *field.shape]. Only axes of length 1 may differ: more would scramble it."""
        try:
            value = np.asarray(field.of(observation))
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{field.name} is missing or ragged; the space is {self.space}.") from None
        if value.dtype.kind not in "biuf":
            raise InputError(f"{field.name} holds something other than numbers; its space is {field.space}.")
        if leading is None or value.shape == (shape := (*leading, *field.shape)):
            return value
        if value.squeeze().shape != tuple(side for side in shape if side != 1):
            raise InputError(f"{field.name} has shape {value.shape}, but its space is {field.space}.")
        return value.reshape(shape)

    def fault(self, parts: Observations) -> str | None:
        """Name the first value that is not finite, or that is no member of its discrete space."""
        for part in self._float_parts:
            # The sum of squares costs a fraction of the true test, and is finite only if every value is.
            if not math.isfinite(np.vdot(values := parts[part], values)) and not (finite := np.isfinite(values)).all():
                return self._describe(parts, part, ~finite)
        if self.category_part is not None:
            offsets = parts[self.category_part] - self.starts
            if (outside := (offsets < 0) | (offsets >= self.sizes)).any():
                return self._describe(parts, self.category_part, outside) + ", which is outside its space"
        return None

    def _describe(self, parts: Observations, part: int, bad: Array) -> str:
        flags = (bad,) * len(parts)
        field = next(field for field in self.fields if field.part == part and self.view(flags, field).any())
        place = np.argwhere(self.view(flags, field))[0]
        index = str(place[1:].tolist()) if field.shape else ""
        return f"{field.name}{index} is {self.view(parts, field)[tuple(place)]}".replace(" is nan", " is NaN")

    def moments(self, parts: Observations) -> tuple[Array, Array]:
        """The mean and variance of each number and each image channel, over observations [N, ...]."""
        tables = [parts[0]] if self.numbers else []
        for part, image in self.images.items():
            frames = parts[part][:: math.ceil(parts[part].size / _PIXELS_SAMPLED)]
            planes = frames.transpose(image.axes).reshape(len(frames), image.channels, -1)
            tables.append(planes.swapaxes(1, 2).reshape(-1, image.channels))
        if len(tables) == 1:
            return moments(tables[0])
        means, variances = zip(*map(moments, tables or [np.zeros((1, 0))]), strict=True)
        return np.concatenate(means), np.concatenate(variances)
