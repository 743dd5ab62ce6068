"""Stores where each label is in each frame: its boxes and its outline.

They are further columns of a file of labels. All coordinates are pixels of the upright frame after
its crop, at the source's resolution. An outline is kept as COCO's run lengths.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa
from pycocotools import mask as run_lengths

from endostride.formats.parquet import read_parquet

Corners = tuple[float, float, float, float]
"""x1, y1, x2 and y2. The last two are just outside."""
_COLUMN = "regions/frame"
_RECTANGLES = pa.list_(pa.list_(pa.float64()))
_TYPE = pa.struct(
    {
        "width": pa.int32(),
        "height": pa.int32(),
        "hidden": _RECTANGLES,
        "boxes": pa.list_(_RECTANGLES),
        "outlines": pa.list_(pa.binary()),
    }
)


class Regions(NamedTuple):
    """Where each of a task's C labels is in one frame."""

    width: int
    height: int
    hidden: Sequence[Corners]
    """The rectangles that are blacked out."""
    boxes: Sequence[Sequence[Corners]]
    """Each label's boxes. For an outline, those of its connected parts."""
    outlines: Sequence[bytes]
    """Each label's packed outline. It is empty where the label is absent, or has only boxes."""

    def visible(self) -> np.ndarray:
        """Returns bool [H, W]: the pixels that are not hidden."""
        return ~filled(self.hidden, self.width, self.height)

    def truth(self) -> np.ndarray:
        """Returns bool [C, H, W]: each label's outline or its filled boxes, where not hidden."""
        layers = []
        for boxes, outline in zip(self.boxes, self.outlines, strict=True):
            if outline:
                layers.append(unpacked(outline, self.width, self.height))
            else:
                layers.append(filled(boxes, self.width, self.height))
        return np.stack(layers) & self.visible()


def filled(boxes: Sequence[Corners], width: int, height: int) -> np.ndarray:
    """Returns bool [height, width]: the pixels whose centre lies in any of the `boxes`."""
    inside = np.zeros((height, width), bool)
    for box in boxes:
        x1, y1, x2, y2 = np.ceil(np.array(box) - 0.5).clip(0).astype(int)
        inside[y1:y2, x1:x2] = True
    return inside


def packed(outline: np.ndarray) -> bytes:
    """Returns a bool `outline` [H, W] as compressed run lengths."""
    # Runs go down the columns, and OpenCV transposes several times as fast as NumPy.
    by_column = cv2.transpose(outline.astype(np.uint8))
    return run_lengths.encode(by_column.T)["counts"]


def unpacked(outline: bytes, width: int, height: int) -> np.ndarray:
    """Undoes `packed`."""
    decoded = run_lengths.decode({"size": [height, width], "counts": outline})
    return cv2.transpose(decoded.T).view(bool)


def as_columns(by_row: Mapping[int, Regions], rows: int) -> dict[str, pa.Array]:
    """Returns the further columns for a file of labels that has this many `rows`."""
    cells = [by_row[row]._asdict() if row in by_row else None for row in range(rows)]
    return {_COLUMN: pa.array(cells, _TYPE)}


class StoredRegions:
    """The regions in one file of labels. Only those that are asked for are unpacked."""

    def __init__(self, path: Path) -> None:
        self._column = read_parquet(path, "labels")[_COLUMN]

    def at(self, row: int) -> Regions | None:
        """Returns the regions of the frame in that row of the store, or None if it has no label."""
        cell = self._column[int(row)].as_py()
        return Regions(**cell) if cell else None
