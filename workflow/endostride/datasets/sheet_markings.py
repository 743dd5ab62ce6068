"""Gives where a video's labels are in each frame: by boxes, by shapes, or by files of outlines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from endostride.datasets.markings import MarkedFrame, Marking
from endostride.datasets.sheet_regions import Region
from endostride.datasets.sheet_video_labels import VideoLabels
from endostride.formats.dataset import Shape


class _Marked:
    """What the rows of the labels say about where some yes/no columns are."""

    def __init__(self, labels: VideoLabels, columns: Sequence[str], shape: Shape) -> None:
        self._shape = shape
        self._values = {column: labels.flag(column).values for column in columns}
        self._regions: dict[tuple[str, int], list[Region]] = defaultdict(list)
        for column in columns:
            for region in labels.regions(column):
                self._regions[column, region.position].append(region)
        is_known = [~np.isnan(values) for values in self._values.values()]
        self.positions: list[int] = np.flatnonzero(np.any(is_known, axis=0)).tolist()

    def at(self, position: int, left_out: Iterable[str] = ()) -> dict[str, Marking]:
        """Returns the labels whose place is known in a frame, but for those `left_out`."""
        markings = {}
        for column, values in self._values.items():
            if column in left_out:
                continue
            if values[position] == 0:
                markings[column] = Marking()
            elif marking := self._marking(self._regions.get((column, position), [])):
                markings[column] = marking
        return markings

    def _marking(self, regions: Sequence[Region]) -> Marking | None:
        """Returns the place of a label that is present, or None if it is not marked as needed."""
        boxes = list(dict.fromkeys(region.corners for region in regions))
        if not boxes:
            return None
        if self._shape == "boxes":
            return Marking(boxes)
        drawings = [region.outline for region in regions if region.outline]
        if len(drawings) < len(regions):
            return None  # An outline that lacks one of the findings would be wrong.
        outline = drawings[0]()
        for draw in drawings[1:]:
            outline = outline | draw()
        return Marking(boxes, outline) if outline.any() else None


def marked_frames(
    labels: VideoLabels, columns: Sequence[str], shape: Shape, from_files: Iterable[MarkedFrame]
) -> Iterator[MarkedFrame]:
    """Yields each frame in which the place of some of the `columns` is known, in order.

    `from_files` are the frames that have a file of outlines, in order. Where the rows of the labels
    mark the same label, outlines are taken from the file, and boxes from the rows.
    """
    marked = _Marked(labels, columns, shape)
    waiting = marked.positions[::-1]

    def before(stop: float) -> Iterator[MarkedFrame]:
        while waiting and waiting[-1] < stop:
            position = waiting.pop()
            if markings := marked.at(position):
                yield MarkedFrame(position, *labels.footage.size(position), markings)

    for frame in from_files:
        yield from before(frame.position)
        if waiting and waiting[-1] == frame.position:
            waiting.pop()
        own = marked.at(frame.position, left_out=frame.labels if shape == "outlines" else ())
        with_boxes = {column: marking for column, marking in own.items() if marking.boxes}
        yield frame._replace(labels={**own, **frame.labels, **with_boxes})
    yield from before(np.inf)
