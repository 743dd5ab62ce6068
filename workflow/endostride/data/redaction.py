"""Removes a recorder's panel from frames before they are stored. It is not anonymisation."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from endostride.config.picture import Picture, Rectangle
from endostride.errors import StudyError

_MOVING_GREY_LEVELS = 4
_FINEST_DETAIL = 0.04
"""Of the frame's short side. What moves but is thinner, such as a clock, is not picture."""


class Redactor:
    """Applies a crop and masks to the frames of one recording."""

    def __init__(self, picture: Picture, source: Path) -> None:
        self._picture, self._source = picture, source
        self._shape: tuple[int, int] | None = None
        self.is_needed = bool(picture.crop or picture.mask)

    def __call__(self, image: np.ndarray, number: int, cut: bool = True) -> np.ndarray:
        """uint8 [H, W, 3] with the masks blacked out, and cut to the crop. Without `cut`, all that
        is outside the crop is blacked out instead, so that boxes keep their coordinates."""
        if not self.is_needed:
            return image
        picture, (height, width) = self._picture, image.shape[:2]
        self._shape = self._shape or (width, height)
        if self._shape != (width, height):
            raise StudyError(
                "{} changes its size from {} x {} to {} x {} at frame {}".format(
                    self._source, *self._shape, width, height, number
                )
                + ", so its crop or mask would miss. Cut it in two there, and mask each part."
            )
        assert picture.crop != "auto"
        x1, y1, x2, y2 = picture.crop or (0, 0, width, height)
        outside = [box for box in picture.mask if box[0] >= width or box[1] >= height]
        if x2 > width or y2 > height or outside:
            raise StudyError(
                f"{self._source} has {width} x {height} pixels, and its crop or mask "
                f"{outside[0] if outside else picture.crop} lies beyond them. Write x1 y1 x2 y2."
            )
        kept = np.zeros(image.shape, image.dtype)
        kept[y1:y2, x1:x2] = image[y1:y2, x1:x2]
        for left, top, right, bottom in picture.mask:
            kept[top:bottom, left:right] = 0
        return kept[y1:y2, x1:x2] if cut else kept


def find_crop(samples: Sequence[np.ndarray], source: Path) -> Rectangle:
    """The bounds of the largest area that changes between frames from all over a video."""
    alike = [image for image in samples if image.shape == samples[0].shape]
    if len(alike) < 3:
        raise StudyError(f"{source} is too short to find its crop. Give it as x1 y1 x2 y2.")
    grey = np.array([image[..., 1] for image in alike], np.int16)
    # The median change, so that a title screen or a menu that shows now and then does not count.
    change = np.median(np.abs(grey - np.roll(grey, len(grey) // 3, axis=0)), axis=0)
    moving = cv2.medianBlur((change > _MOVING_GREY_LEVELS).astype(np.uint8), 5)
    reach = max(1, round(_FINEST_DETAIL * min(moving.shape) / 2))
    solid = cv2.morphologyEx(moving, cv2.MORPH_OPEN, np.ones((2 * reach + 1,) * 2, np.uint8))
    _, _, areas, _ = cv2.connectedComponentsWithStats(solid)
    if len(areas) < 2 or areas[1:, cv2.CC_STAT_AREA].max() < 0.1 * moving.size:
        raise StudyError(f"No moving picture was found in {source}. Give its crop as x1 y1 x2 y2.")
    x, y, width, height, _ = areas[1 + areas[1:, cv2.CC_STAT_AREA].argmax()].tolist()
    return x, y, x + width, y + height
