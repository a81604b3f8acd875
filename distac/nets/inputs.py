"""From raw observations to what a network takes: floats, normalised, with one-hot categories."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distac.envs.observations import ObservationLayout
from distac.experience.batch import Parts
from distac.experience.statistics import Statistics

CLIP = 10.0  # standard deviations; images are not clipped, as one bright pixel on black lies far beyond
_LEAST_DEVIATION = 1e-8


class Inputs(NamedTuple):
    vector: Tensor | None  # [N, D]: the numbers, then the one-hot categories
    images: list[Tensor]  # each [N, C, H, W]
    mask: Tensor | None  # [N, choices, options]


class Normalizer:
    def __init__(self, layout: ObservationLayout, device: str) -> None:
        self._layout = layout
        self.active = False  # it has statistics
        spans = [np.full(image.channels, image.span) for image in layout.images.values()]
        span = np.concatenate([np.zeros(layout.numbers), *spans])
        self._floor = np.maximum(span / 255, _LEAST_DEVIATION)  # one shade, for pixels

        # Until there are statistics, and for good with --no-normalize, pixels are only divided by their range.
        prior = np.stack([np.zeros(layout.columns), 1 / np.where(span > 0, span, 1)])
        self._table = torch.from_numpy(prior.astype(np.float32)).to(device)  # [2, columns]: mean, 1 / deviation
        numbers, *channels = self._table.split([layout.numbers, *map(len, spans)], dim=1)
        self._mean, self._scale = numbers
        self._channels = [tuple(table[:, :, None, None]) for table in channels]

        self._hot_columns = torch.from_numpy(np.repeat(np.arange(len(layout.sizes)), layout.sizes)).to(device)
        values = [np.arange(start, start + size) for start, size in zip(layout.starts, layout.sizes, strict=True)]
        self._hot_values = torch.from_numpy(np.concatenate([np.zeros(0, np.int64), *values])).to(device)

    def use(self, statistics: Statistics) -> None:
        if statistics.steps:
            scale = 1 / np.maximum(np.sqrt(statistics.variance), self._floor)
            self._table.copy_(torch.from_numpy(np.array((statistics.mean, scale), np.float32)))
            self.active = True

    def __call__(self, parts: Parts) -> Inputs:
        layout, vector, images = self._layout, None, []
        if layout.numbers:
            vector = parts[0].float()
            if self.active:
                vector = (vector - self._mean).mul_(self._scale).clamp_(-CLIP, CLIP)
        if layout.category_part is not None:
            hot = (parts[layout.category_part].long().index_select(1, self._hot_columns) == self._hot_values).float()
            vector = hot if vector is None else torch.cat([vector, hot], 1)
        if layout.images:
            for (part, image), (mean, scale) in zip(layout.images.items(), self._channels, strict=True):
                planes = parts[part].permute(image.axes).reshape(-1, image.channels, image.height, image.width)
                planes = planes.to(torch.float32, copy=True)
                planes = (planes.sub_(mean) if self.active else planes).mul_(scale)
                images.append(planes.contiguous(memory_format=torch.channels_last))  # which convolutions are fastest on
        return Inputs(vector, images, parts[-1] if len(parts) > len(layout.parts) else None)
