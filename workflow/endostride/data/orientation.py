"""Turns and mirrors a picture as a player would, since masks are drawn on what it shows."""

from typing import NamedTuple

import numpy as np

_RIGHT_ANGLE_RATIO = 50
"""A turn is a right angle if its sine and cosine differ by this factor: within about a degree."""


class Orientation(NamedTuple):
    """The steps that make a picture upright, in the order in which they are applied."""

    transposed: bool = False
    mirrored: bool = False
    upside_down: bool = False

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Returns an upright view of `image` [H, W, 3], without copying it."""
        if self.transposed:
            image = image.swapaxes(0, 1)
        row_step = -1 if self.upside_down else 1
        column_step = -1 if self.mirrored else 1
        return image[::row_step, ::column_step]

    @property
    def is_a_reflection(self) -> bool:
        """Tells whether no turn alone could do the same. Each step reflects, so two make a turn."""
        return bool(sum(self) % 2)


def of_display_matrix(content: bytes) -> Orientation | None:
    """Returns the orientation in FFmpeg's display matrix, or None unless it is by right angles."""
    # The matrix is 3 x 3, and maps (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(content, np.int32)[:5].tolist()
    if _RIGHT_ANGLE_RATIO * min(abs(a), abs(b)) > max(abs(a), abs(b)):
        return None
    if abs(a) >= abs(b):
        return Orientation(transposed=False, mirrored=a < 0, upside_down=d < 0)
    return Orientation(transposed=True, mirrored=c < 0, upside_down=b < 0)


def of_exif(tag: object) -> Orientation:
    """Returns the orientation for EXIF's values 1 to 8. Any other leaves the picture alone."""
    return Orientation(
        transposed=tag in (5, 6, 7, 8),
        mirrored=tag in (2, 3, 6, 7),
        upside_down=tag in (3, 4, 7, 8),
    )
