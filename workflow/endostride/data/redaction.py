"""Removes a recorder's panel from frames before they are stored. It is not anonymisation."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from endostride.config.picture import Picture, Rectangle
from endostride.errors import StudyError

_MOVING_GREY_LEVELS = 4
_FINEST_DETAIL = 0.04
"""A share of the frame's short side. What moves but is thinner, such as a clock, is not picture."""
_FEWEST_SAMPLES = 3
_SPECKLE_FILTER_SIDE = 5
_LEAST_PICTURE_AREA = 0.1
"""The share of the frame that the moving picture must cover."""
_GREEN = 1


class Redactor:
    """Applies a crop and masks to the frames of one recording."""

    def __init__(self, picture: Picture, source: Path) -> None:
        self._picture = picture
        self._source = source
        self._first_size: tuple[int, int] | None = None
        self.is_needed = bool(picture.crop or picture.mask)

    def __call__(self, image: np.ndarray, number: int, cut: bool = True) -> np.ndarray:
        """Returns frame `number`, uint8 [H, W, 3], with the masks blacked out and cut to the crop.

        Without `cut`, all that is outside the crop is blacked out instead, so that boxes keep their
        coordinates.
        """
        if not self.is_needed:
            return image
        height, width = image.shape[:2]
        self._require_first_size(width, height, number)
        x1, y1, x2, y2 = self._checked_crop(width, height)
        kept = np.zeros(image.shape, image.dtype)
        kept[y1:y2, x1:x2] = image[y1:y2, x1:x2]
        for left, top, right, bottom in self._picture.mask:
            kept[top:bottom, left:right] = 0
        return kept[y1:y2, x1:x2] if cut else kept

    def _require_first_size(self, width: int, height: int, number: int) -> None:
        """Notes the size of the first frame, and raises if a later one has another."""
        if self._first_size is None:
            self._first_size = (width, height)
        if self._first_size != (width, height):
            first_width, first_height = self._first_size
            raise StudyError(
                f"{self._source} changes its size from {first_width} x {first_height} to "
                f"{width} x {height} at frame {number}, so its crop or mask would miss. "
                "Cut it in two there, and mask each part."
            )

    def _checked_crop(self, width: int, height: int) -> Rectangle:
        """Returns the crop or the whole frame. Raises if it ends, or a mask starts, outside."""
        picture = self._picture
        assert picture.crop != "auto"
        x1, y1, x2, y2 = picture.crop or (0, 0, width, height)
        outside = [
            (left, top, right, bottom)
            for left, top, right, bottom in picture.mask
            if left >= width or top >= height
        ]
        if x2 > width or y2 > height or outside:
            raise StudyError(
                f"{self._source} has {width} x {height} pixels, and its crop or mask "
                f"{outside[0] if outside else picture.crop} lies beyond them. Write x1 y1 x2 y2."
            )
        return x1, y1, x2, y2


def find_crop(samples: Sequence[np.ndarray], source: Path) -> Rectangle:
    """Returns x1, y1, x2, y2 of the largest area that changes between `samples`.

    Those are uint8 RGB frames [H, W, 3] from all over a video.
    """
    alike = [image for image in samples if image.shape == samples[0].shape]
    if len(alike) < _FEWEST_SAMPLES:
        raise StudyError(f"{source} is too short to find its crop. Give it as x1 y1 x2 y2.")
    moving = _moving_pixels(alike)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(moving)
    regions = statistics[1:]  # The first row is the background.
    areas = regions[:, cv2.CC_STAT_AREA]
    if len(regions) == 0 or areas.max() < _LEAST_PICTURE_AREA * moving.size:
        raise StudyError(f"No moving picture was found in {source}. Give its crop as x1 y1 x2 y2.")
    x, y, width, height, _ = regions[areas.argmax()].tolist()
    return x, y, x + width, y + height


def _moving_pixels(images: Sequence[np.ndarray]) -> np.ndarray:
    """Returns uint8 [H, W]: 1 where the images differ, without speckles and thin details."""
    grey = np.array([image[..., _GREEN] for image in images], np.int16)
    earlier = np.roll(grey, len(grey) // 3, axis=0)
    # The median change, so that a title screen or a menu that shows now and then does not count.
    change = np.median(np.abs(grey - earlier), axis=0)
    moving = cv2.medianBlur((change > _MOVING_GREY_LEVELS).astype(np.uint8), _SPECKLE_FILTER_SIDE)
    reach = max(1, round(_FINEST_DETAIL * min(moving.shape) / 2))
    kernel = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
    return cv2.morphologyEx(moving, cv2.MORPH_OPEN, kernel)
