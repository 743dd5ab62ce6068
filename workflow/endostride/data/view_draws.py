"""The random numbers behind MSN's views. They are drawn on the host and applied on the device."""

import math
from dataclasses import dataclass

import numpy as np

GLOBAL_AREA, FOCAL_AREA = (0.3, 1.0), (0.05, 0.3)
VIEW_FIELDS = (
    *("left", "top", "width", "height"),  # Shares of the image; a negative width flips.
    *("brightness", "contrast", "saturation", "hue", "sigma"),
)
_CROP_ATTEMPTS = 10


@dataclass(frozen=True)
class Augmentation:
    jitter: bool = True
    flip: bool = True
    blur: bool = True

    def draw(self, rng: np.random.Generator, areas: list[tuple[float, float]]) -> np.ndarray:
        """float32 [views, len(VIEW_FIELDS)] for one image, a view for each range of `areas`.

        Every number is drawn whatever is switched off, so that ablations share their crops.
        """
        count, (least, most) = len(areas), np.array(areas).T[:, :, None]
        area = rng.uniform(least, most, (count, _CROP_ATTEMPTS))
        aspect = np.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3), (count, _CROP_ATTEMPTS)))
        sides = np.sqrt([area * aspect, area / aspect])
        first_that_fits = (sides.max(axis=0) <= 1).argmax(axis=1)
        width, height = np.minimum(sides[:, np.arange(count), first_that_fits], 1)
        left, top = rng.random((2, count)) * (1 - width, 1 - height)
        chances = np.array([0.5 * self.flip, 0.8 * self.jitter, 0.2 * self.jitter, 0.5 * self.blur])
        flipped, jittered, grey, blurred = rng.random((4, count)) < chances[:, None]
        brightness, contrast, saturation = 1 + jittered * rng.uniform(-0.4, 0.4, (3, count))
        hue = jittered * rng.uniform(-0.1, 0.1, count)
        sigma = blurred * rng.uniform(0.1, 2, count)
        across = (left + flipped * width, top, np.where(flipped, -width, width), height)
        colour = (brightness, contrast, saturation * ~grey, hue)
        return np.stack([*across, *colour, sigma], axis=1).astype(np.float32)
