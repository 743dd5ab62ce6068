"""Draws the random numbers behind MSN's views, which are augmented crops of an image.

They are drawn on the host and applied on the device.
"""

import math
from dataclasses import dataclass

import numpy as np

GLOBAL_AREA = (0.3, 1.0)
FOCAL_AREA = (0.05, 0.3)
"""The least and the greatest share of the image that a global and a focal view cover."""
VIEW_FIELDS = (
    *("left", "top", "width", "height"),  # Shares of the image; a negative width flips.
    *("brightness", "contrast", "saturation", "hue", "sigma"),
)
_CROP_ATTEMPTS = 10
_LOG_ASPECT_RANGE = (math.log(3 / 4), math.log(4 / 3))
_FLIP_CHANCE = 0.5
_JITTER_CHANCE = 0.8
_GREY_CHANCE = 0.2
_BLUR_CHANCE = 0.5
_COLOUR_JITTER = 0.4
_HUE_JITTER = 0.1
_SIGMA_RANGE = (0.1, 2)


@dataclass(frozen=True)
class Augmentation:
    """Which of MSN's augmentations are on. A view is turned `grey` only with `jitter`."""

    jitter: bool = True
    flip: bool = True
    blur: bool = True
    grey: bool = True

    def draw(self, rng: np.random.Generator, areas: list[tuple[float, float]]) -> np.ndarray:
        """Returns float32 [views, len(VIEW_FIELDS)] for one image, a view for each of `areas`.

        Every number is drawn whatever is switched off, so that ablations share their crops.
        """
        count = len(areas)
        width, height = _draw_sides(rng, areas)
        left, top = rng.random((2, count)) * (1 - width, 1 - height)
        flipped, jittered, grey, blurred = rng.random((4, count)) < self._chances()[:, None]
        changes = rng.uniform(-_COLOUR_JITTER, _COLOUR_JITTER, (3, count))
        brightness, contrast, saturation = 1 + jittered * changes
        hue = jittered * rng.uniform(-_HUE_JITTER, _HUE_JITTER, count)
        sigma = blurred * rng.uniform(*_SIGMA_RANGE, count)

        # A flipped view starts at its right edge, and has a negative width.
        left = left + flipped * width
        width = np.where(flipped, -width, width)
        saturation = saturation * ~grey
        fields = [left, top, width, height, brightness, contrast, saturation, hue, sigma]
        return np.stack(fields, axis=1).astype(np.float32)

    def _chances(self) -> np.ndarray:
        """Returns the chances that a view is flipped, jittered, made grey and blurred."""
        chances = np.array([_FLIP_CHANCE, _JITTER_CHANCE, _GREY_CHANCE, _BLUR_CHANCE])
        is_on = np.array([self.flip, self.jitter, self.jitter and self.grey, self.blur])
        return chances * is_on


def _draw_sides(rng: np.random.Generator, areas: list[tuple[float, float]]) -> np.ndarray:
    """Returns [2, views]: the width and the height of each view, as shares of the image.

    A view takes the first of its attempts that fits. If none does, the first is cut to fit.
    """
    count = len(areas)
    least, most = np.array(areas).T[:, :, None]
    area = rng.uniform(least, most, (count, _CROP_ATTEMPTS))
    aspect = np.exp(rng.uniform(*_LOG_ASPECT_RANGE, (count, _CROP_ATTEMPTS)))
    sides = np.sqrt([area * aspect, area / aspect])
    first_that_fits = (sides.max(axis=0) <= 1).argmax(axis=1)
    return np.minimum(sides[:, np.arange(count), first_that_fits], 1)
