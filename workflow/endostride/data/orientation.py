"""Turns and mirrors a picture as a player would, since masks are drawn on what it shows."""

from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """In the order in which they are applied."""

    transposed: bool = False
    mirrored: bool = False
    upside_down: bool = False

    def apply(self, image: np.ndarray) -> np.ndarray:
        image = image.swapaxes(0, 1) if self.transposed else image
        return image[:: -1 if self.upside_down else 1, :: -1 if self.mirrored else 1]

    @property
    def is_a_reflection(self) -> bool:
        return bool(sum(self) % 2)


def of_display_matrix(content: bytes) -> Orientation | None:
    """None unless it turns by right angles. It maps x, y to a x + c y, b x + d y."""
    a, b, _, c, d = np.frombuffer(content, np.int32)[:5].tolist()
    if 50 * min(abs(a), abs(b)) > max(abs(a), abs(b)):
        return None
    return Orientation(False, a < 0, d < 0) if abs(a) >= abs(b) else Orientation(True, c < 0, b < 0)


def of_exif(tag: object) -> Orientation:
    return Orientation(tag in (5, 6, 7, 8), tag in (2, 3, 6, 7), tag in (3, 4, 7, 8))
