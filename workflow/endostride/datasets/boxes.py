"""A data set's boxes as images of their own, cut at the source's resolution."""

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
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer


def chosen_boxes(
    dataset: Dataset, video: Video, crops: Crops, task: str | None = None
) -> list[Box]:
    """In the order of the store's rows, which does not depend on their classes."""
    boxes = sorted(dataset.boxes(video, task), key=lambda box: box[:5])
    return [box for box in boxes if box.frame % crops.every == 0]


def geometry(boxes: list[Box], crops: Crops) -> str:
    """Leaves the classes out, so that correcting one cuts nothing again."""
    corners = [tuple(map(float, box[:5])) for box in boxes]
    return hashlib.sha256(repr((corners, crops.margin)).encode()).hexdigest()[:20]


def cut_out(dataset: Dataset, video: Video, crops: Crops, packer: Packer, scratch: Path) -> Decoded:
    from endostride.data.images import resize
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
                piece = image[
                    _side(box.y1, box.y2, crops.margin), _side(box.x1, box.x2, crops.margin)
                ]
                if not piece.size:
                    raise StudyError(
                        f"The box {box[1:5]} in frame {frame} of {video.name} is outside its "
                        f"{image.shape[1]} x {image.shape[0]} pixels. Correct it."
                    )
                yield StoredFrame(frame, time, *packer.pack(resize(piece, packer.size)))
        if by_frame:
            raise StudyError(
                f"A box is in frame {min(by_frame)}, past the end of {video.name}. Frames "
                "count from 0."
            )

    return StoreInfo(packer.size, video.fps or 1.0), rows()


def _side(low: float, high: float, margin: float) -> slice:
    extra = margin * (high - low)
    return slice(max(0, math.floor(low - extra)), max(0, math.ceil(high + extra)))
