"""Finds what a library's preprocessing does to pixels, by running it on test pictures.

Frames are standardised on the GPU, and with gradients when fine-tuning, which a library's own
processor cannot do. So it is run once, and replaced by the same arithmetic.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from endostride.errors import StudyError
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD

Channels = tuple[float, ...]
"""One number each for red, green and blue."""
RGB = (0, 1, 2)
"""The order of channels that leaves red, green and blue where they are."""
IMAGENET_GUESS = (
    "ImageNet's mean and SD are assumed. If it was trained with others, give mean and std."
)
_TOLERANCE = 1e-4


class Standardisation(NamedTuple):
    """Red, green and blue, from 0 to 1, become (value - mean) / std, in the order `channels`."""

    mean: Channels = IMAGENET_MEAN
    std: Channels = IMAGENET_STD
    channels: tuple[int, ...] = RGB

    def __call__(self, frames: Tensor) -> Tensor:
        """Returns uint8 frames [T, 3, H, W] standardised, as float32 of the same shape."""
        mean = torch.tensor(self.mean).view(3, 1, 1)
        std = torch.tensor(self.std).view(3, 1, 1)
        return ((frames / 255 - mean) / std)[:, list(self.channels)]


def sample_frames(size: int, frames: int | None = None) -> Tensor:
    """Returns test pictures of coloured patches and noise, which are always the same.

    They are uint8 [frames, 3, size, size]. Without `frames`, there is one.
    """
    generator = torch.Generator().manual_seed(0)
    count = frames or 1
    patches = torch.rand(count, 3, 4, 4, generator=generator)
    noise = torch.rand(count, 3, size, size, generator=generator)
    picture = 0.7 * torch.nn.functional.interpolate(patches, size) + 0.3 * noise
    tint = torch.tensor([1.0, 0.8, 0.6]).view(3, 1, 1)  # So that swapped channels show.
    return (255 * picture * tint).byte()


def agree(ours: Tensor, theirs: Tensor) -> bool:
    """Tells whether both have one shape, and differ by no more than rounding can explain."""
    if ours.shape != theirs.shape:
        return False
    return bool((ours - theirs).double().norm() <= _TOLERANCE * theirs.double().norm())


def measure(process: Callable[[Tensor], Tensor], sample: Tensor, name: str) -> Standardisation:
    """Returns the standardisation that does what the processor of the model `name` does.

    `process` is that processor. It maps uint8 frames like `sample`, [T, 3, H, W], to the model's
    input. One that does more than to standardise is refused.
    """
    expected = process(sample)
    if expected.shape == sample.shape:
        found = _from_plain_colours(process, sample)
        if sorted(found.channels) == list(RGB) and agree(found(sample), expected):
            return found
    raise StudyError(
        f"The processor of {name} does more to a picture than to scale, shift and reorder its "
        "colours, which cannot be reproduced here. Wrap the model and its processor as a plug-in "
        "(docs/extending.md)."
    )


def _from_plain_colours(process: Callable[[Tensor], Tensor], sample: Tensor) -> Standardisation:
    """Returns the standardisation that `process` shows on pictures of one colour.

    Black shows each channel's shift. Pure red, green and blue show its place and its scale.
    `channels` is empty if two colours end up in one place.
    """
    black = torch.zeros_like(sample)
    shifts = process(black)[0, :, 0, 0].double()
    means = []
    stds = []
    places = []
    for colour in range(3):
        pure = black.clone()
        pure[:, colour] = 255
        rises = process(pure)[0, :, 0, 0].double() - shifts
        place = int(rises.abs().argmax())
        # Rounding removes the noise of float32, and so gives back the numbers that were stated.
        mean = round(float(-shifts[place] / rises[place]), 6)
        means.append(mean + 0.0)  # This turns -0.0 into 0.0.
        stds.append(float(f"{1 / rises[place]:.6g}"))
        places.append(place)
    channels = []
    if len(set(places)) == len(RGB):
        channels = sorted(RGB, key=lambda colour: places[colour])
    return Standardisation(tuple(means), tuple(stds), tuple(channels))
