"""Cuts a data set's boxes out at the source's resolution, to store them as images of their own."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from endostride.datasets.base import Dataset
from endostride.errors import StudyError
from endostride.formats.dataset import Box, Crops, Video

if TYPE_CHECKING:
    import numpy as np

    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer


def chosen_boxes(
    dataset: Dataset, video: Video, crops: Crops, task: str | None = None
) -> list[Box]:
    """Returns the boxes in every `crops.every`-th frame, in the order of the store's rows.

    That order does not depend on their classes. `task` names the label that gives the classes.
    """
    boxes = sorted(dataset.boxes(video, task), key=_frame_and_corners)
    return [box for box in boxes if box.frame % crops.every == 0]


def geometry(boxes: list[Box], crops: Crops) -> str:
    """Returns a hash of the boxes' frames, corners and margin.

    It leaves the classes out, so that correcting one cuts nothing again.
    """
    corners = [tuple(map(float, _frame_and_corners(box))) for box in boxes]
    return hashlib.sha256(repr((corners, crops.margin)).encode()).hexdigest()[:20]


def _frame_and_corners(box: Box) -> tuple[int, float, float, float, float]:
    return box.frame, box.x1, box.y1, box.x2, box.y2


def cut_out(dataset: Dataset, video: Video, crops: Crops, packer: Packer, scratch: Path) -> Decoded:
    """Returns a description of the store of the video's boxes, and a packed image of each box."""
    from endostride.formats.frames import StoredFrame, StoreInfo

    boxes = chosen_boxes(dataset, video, crops)
    if video.pixels != geometry(boxes, crops):
        raise StudyError(
            f"The boxes of {video.name} have changed since this run began. Start again."
        )
    by_frame = {frame: list(group) for frame, group in groupby(boxes, lambda box: box.frame)}

    def rows() -> Iterator[StoredFrame]:
        for frame, time, image in dataset.images(video, set(by_frame), scratch):
            for box in by_frame.pop(frame):
                piece = _cut(image, box, crops.margin, video.name)
                yield packer.row_of_image(frame, time, piece)
        if by_frame:
            raise StudyError(
                f"A box is in frame {min(by_frame)}, past the end of {video.name}. Frames "
                "count from 0."
            )

    return StoreInfo(packer.size, video.fps or 1.0), rows()


def _cut(image: np.ndarray, box: Box, margin: float, video: str) -> np.ndarray:
    """Returns the part of `image` [height, width, 3] that the box and its margin cover."""
    rows = _side(box.y1, box.y2, margin)
    columns = _side(box.x1, box.x2, margin)
    piece = image[rows, columns]
    if not piece.size:
        corners = (box.x1, box.y1, box.x2, box.y2)
        raise StudyError(
            f"The box {corners} in frame {box.frame} of {video} is outside its "
            f"{image.shape[1]} x {image.shape[0]} pixels. Correct it."
        )
    return piece


def _side(low: float, high: float, margin: float) -> slice:
    """Returns the pixels from `low` to `high`, with `margin` times that length at either end."""
    extra = margin * (high - low)
    return slice(max(0, math.floor(low - extra)), max(0, math.ceil(high + extra)))
