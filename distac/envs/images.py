"""Which boxes are images, and which of their axes are height and width."""

import math
from typing import NamedTuple

from gymnasium import spaces

SMALLEST_SIDE = 7
SURE_SIDE = 32  # a box this large is an image whatever its bounds


class Image(NamedTuple):
    axes: tuple[int, ...]  # the order that puts a batch of them as [N, channels..., height, width]
    channels: int  # stacked frames count as channels
    height: int
    width: int
    span: float  # from black to white; 0 if the bounds do not say


def as_image(space: spaces.Box) -> Image | None:
    """Recognise HW, HWC and CHW, and stacks of the last two."""
    shape = space.shape
    if not 2 <= len(shape) <= 4:
        return None
    order = list(range(len(shape)))
    if len(shape) > 2 and _channels_last(*shape[-3:]):
        order.insert(-2, order.pop())
    *planes, height, width = (int(shape[axis]) for axis in order)
    if min(height, width) < SMALLEST_SIDE:
        return None
    low, high = float(space.low.min()), float(space.high.max())
    like_pixels = low >= -1 and high <= 255 and space.low.max() == low and space.high.min() == high
    if not like_pixels and min(height, width) < SURE_SIDE:
        return None
    return Image((0, *(axis + 1 for axis in order)), math.prod(planes), height, width, high - low if like_pixels else 0)


def _channels_last(first: int, middle: int, last: int) -> bool:
    """Channels are the odd one out beside a square, and otherwise the smaller end."""
    return first == middle if middle in (first, last) else last <= first
