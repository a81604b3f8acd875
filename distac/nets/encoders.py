"""From a network's inputs to one vector of features."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from distac.envs.images import Image
from distac.envs.observations import Field, ObservationLayout
from distac.envs.spaces import assemble, categories
from distac.errors import InputError
from distac.nets.architecture import image_encoder
from distac.nets.inputs import Inputs
from distac.nets.layers import Dense, in_bfloat16, initialized

EncoderFactory = Callable[[spaces.Space[Any]], nn.Module]

# Each convolution's filters, kernel, stride and padding; then the width of the dense layer.
_NATURE = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)], 512  # Mnih et al. 2015
_A3C = [(16, 8, 4, 0), (32, 4, 2, 0)], 256  # Mnih et al. 2016


class Convolutions(nn.Sequential):
    low_precision = False  # bfloat16

    def forward(self, images: Tensor) -> Tensor:
        with in_bfloat16(self.low_precision, images):
            features: Tensor = super().forward(images)  # type: ignore[no-untyped-call]
        return features.flatten(1).to(images.dtype)


def convolutional(name: str, image: Image) -> nn.Sequential:
    plan, width = {"nature": _NATURE, "a3c": _A3C}.get(name) or (_small(image), 256)
    layers, channels = Convolutions(), image.channels
    for filters, *window in plan:
        layers.extend([initialized(nn.Conv2d(channels, filters, *window)), nn.ReLU(inplace=True)])  # type: ignore[arg-type]
        channels = filters
    features = layers(torch.zeros(1, image.channels, image.height, image.width)).shape[1]
    return nn.Sequential(layers, Dense(features, [width], "relu"))


def _small(image: Image) -> list[tuple[int, int, int, int]]:
    """3x3 convolutions that halve the image until it is small: three for 42x42. A grid of cells is not halved."""
    side, halvings = max(image.height, image.width), 0
    while side > 10:
        side, halvings = (side + 1) // 2, halvings + 1
    return [(32, 3, 2, 1)] * halvings or [(16, 3, 1, 1)]


class StandardEncoder(nn.Module):
    """Each image through its convolutions, side by side with the vector."""

    def __init__(self, layout: ObservationLayout, name: str) -> None:
        super().__init__()
        self.images = nn.ModuleList(
            nn.Flatten() if name == "mlp" else convolutional(image_encoder(name, image), image)
            for image in layout.images.values()
        )

    def forward(self, inputs: Inputs) -> Tensor:
        if not inputs.images:
            assert inputs.vector is not None
            return inputs.vector
        features = [encoder(image) for encoder, image in zip(self.images, inputs.images, strict=True)]
        return torch.cat(features if inputs.vector is None else [*features, inputs.vector], 1)


class CustomEncoder(nn.Module):
    """The user's module. It gets the inputs nested as the observation was, and is built from a space that fits them."""

    def __init__(self, layout: ObservationLayout, factory: EncoderFactory) -> None:
        super().__init__()
        self._layout = layout
        boxes = (spaces.Box(-np.inf, np.inf, _shape_seen(field), np.float32) for field in layout.fields)
        self.module = factory(assemble(layout.space, boxes, spaces.Dict, spaces.Tuple))
        if not isinstance(self.module, nn.Module):
            raise InputError(f"The encoder must make a torch module, but it made {type(self.module).__name__}.")
        # Dropout or batch statistics would make the policy that learns differ from the one that acted.
        self.module.eval()

    def forward(self, inputs: Inputs) -> Tensor:
        features = self.module(assemble(self._layout.space, self._leaves(inputs)))
        if not isinstance(features, Tensor) or features.ndim != 2:
            raise InputError("The encoder must return one tensor of shape [batch, features].")
        return features

    def _leaves(self, inputs: Inputs) -> Iterator[Tensor]:
        images = iter(inputs.images)
        hot = list(itertools.accumulate(self._layout.sizes.tolist(), initial=self._layout.numbers))
        for field in self._layout.fields:
            if field.image:
                yield next(images).contiguous()
            else:
                assert inputs.vector is not None
                columns = field.columns
                columns = slice(hot[columns.start], hot[columns.stop]) if field.categorical else columns
                yield inputs.vector[:, columns].reshape(-1, *_shape_seen(field)).clone()


def _shape_seen(field: Field) -> tuple[int, ...]:
    if field.image:
        return field.image.channels, field.image.height, field.image.width
    return (int(categories(field.space)[1].sum()),) if field.categorical else field.shape or (1,)
