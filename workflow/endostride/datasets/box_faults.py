"""Finds boxes that cannot be in the pixels of their frames."""

from collections.abc import Mapping, Sequence
from typing import Self

from endostride.config.base import Record
from endostride.config.picture import Rectangle
from endostride.errors import listed
from endostride.formats.dataset import Box

_LARGEST_SHARE = 2
"""A box that ends before this pixel is in shares of the frame, which may overshoot 1 a little."""
_LARGEST_PER_CENT = 101
_LEAST_SIDE_TO_TELL_PER_CENT = 1.5 * _LARGEST_PER_CENT
"""In frames of no more pixels than this, per cent cannot be told from pixels."""
_LEAST_SHARE_INSIDE = 0.5
"""The share of a box's area that should lie in the picture."""
_MOST_OVERSHOOT = 0.1
"""How far a box may reach over the frame's edge, as a share of the frame's side."""
_RARE = 0.05
"""Up to this share of a data set's boxes may be of things that are leaving the picture."""
_BOXES_THAT_SHOW_PER_CENT = 10
"""A few lesions may well be in the top left corner, but not this many different boxes."""

_IN_PIXELS = "Write x1, y1, x2 and y2 in pixels of the video as it is given here"
_FAULTS = {
    "past the end": "are in frames past the end of the video. Frames count from 0",
    "shares": f"lie within 0 to 1, as if they were shares of the frame. {_IN_PIXELS}",
    "outside": f"lie wholly outside the picture. {_IN_PIXELS}, before any crop",
    "far out": f"reach far outside the picture. {_IN_PIXELS}, before any crop",
    "per cent": f"all lie within 0 to 100, as if they were per cent of the frame. {_IN_PIXELS}",
}
"""What a message says of the boxes, by the kind of their fault."""
_DOUBTFUL = ("far out", "per cent")
"""Whether these are faults depends on how many of all the data set's boxes have them."""


class BoxFindings(Record):
    """What `examine_boxes` found in one video's boxes."""

    boxes: int
    distinct: int
    """How many different rectangles the boxes are."""
    faults: dict[str, tuple[int, str]]
    """For each kind of fault, how many boxes have it, and a description of the first."""

    @property
    def certain(self) -> Self:
        """Returns only the faults that one video is enough to be sure of."""
        faults = {kind: found for kind, found in self.faults.items() if kind not in _DOUBTFUL}
        return self.model_copy(update={"faults": faults})

    @property
    def doubtful(self) -> Self:
        """Returns only the faults that have to be judged with the other videos'."""
        faults = {kind: found for kind, found in self.faults.items() if kind in _DOUBTFUL}
        return self.model_copy(update={"faults": faults})


def examine_boxes(
    boxes: Sequence[Box], sizes: Mapping[int, tuple[int, int]] | None, crop: Rectangle | None
) -> BoxFindings:
    """Counts the faults in one video's boxes.

    `sizes` has the width and height of each frame that exists, and is None if the source is gone.
    `crop` is the part of the frame that the study keeps.
    """
    faults: dict[str, tuple[int, str]] = {}
    for box in boxes:
        size = sizes.get(box.frame) if sizes else None
        is_past_the_end = sizes is not None and size is None
        kind = "past the end" if is_past_the_end else _fault(box, size, crop)
        if kind:
            count, first = faults.get(kind, (0, _described(box, size)))
            faults[kind] = count + 1, first
    if sizes and not faults and _look_like_per_cent(boxes, sizes):
        faults["per cent"] = len(boxes), _described(boxes[0], sizes[boxes[0].frame])
    corners = {(box.x1, box.y1, box.x2, box.y2) for box in boxes}
    return BoxFindings(boxes=len(boxes), distinct=len(corners), faults=faults)


def _fault(box: Box, size: tuple[int, int] | None, crop: Rectangle | None) -> str | None:
    """Returns the kind of a box's fault, which is a key of `_FAULTS`, or None."""
    if box.x2 > 0 and box.y2 > 0 and max(box.x2, box.y2) < _LARGEST_SHARE:
        return "shares"
    if size is None:
        return None
    width, height = size
    left, top, right, bottom = crop or (0, 0, width, height)
    inside_width = min(box.x2, right) - max(box.x1, left)
    inside_height = min(box.y2, bottom) - max(box.y1, top)
    if inside_width <= 0 or inside_height <= 0:
        return "outside"
    share_inside = inside_width * inside_height / ((box.x2 - box.x1) * (box.y2 - box.y1))
    overshoot = max(-box.x1 / width, -box.y1 / height, box.x2 / width - 1, box.y2 / height - 1)
    if share_inside < _LEAST_SHARE_INSIDE or overshoot > _MOST_OVERSHOOT:
        return "far out"
    return None


def _look_like_per_cent(boxes: Sequence[Box], sizes: Mapping[int, tuple[int, int]]) -> bool:
    """Tells whether the boxes keep to the first 100 pixels of frames that are clearly larger."""
    frames_are_larger = all(max(size) > _LEAST_SIDE_TO_TELL_PER_CENT for size in sizes.values())
    return frames_are_larger and all(max(box.x2, box.y2) <= _LARGEST_PER_CENT for box in boxes)


def _described(box: Box, size: tuple[int, int] | None) -> str:
    text = f"{box.x1:g}, {box.y1:g}, {box.x2:g}, {box.y2:g} in frame {box.frame}"
    if size is None:
        return text
    width, height = size
    return f"{text} ({width} x {height} pixels)"


def box_messages(origin: str, findings: Mapping[str, BoxFindings]) -> tuple[list[str], list[str]]:
    """Returns the problems and the warnings, with one line for each kind of fault.

    `findings` are by video, and `origin` names the place of their boxes.
    """
    problems: list[str] = []
    warnings: list[str] = []
    total = sum(found.boxes for found in findings.values())
    distinct = sum(found.distinct for found in findings.values())
    for kind, fault in _FAULTS.items():
        faulty = {
            name: found.faults[kind] for name, found in findings.items() if kind in found.faults
        }
        if not faulty:
            continue
        count = sum(number for number, _ in faulty.values())
        video = next(iter(faulty))
        _, example = faulty[video]
        message = (
            f"{origin}: {count:,} of {total:,} boxes, in {listed(list(faulty))}, {fault}. "
            f"The first is {example} of {video}."
        )
        if _may_be_right(kind, count, total, distinct):
            warnings.append(message)
        else:
            problems.append(message)
    return problems, warnings


def _may_be_right(kind: str, count: int, total: int, distinct: int) -> bool:
    """Tells whether a fault in `count` of `total` boxes could also come of correct labels."""
    if kind == "far out":
        return count <= _RARE * total
    if kind == "per cent":
        return count < total or distinct < _BOXES_THAT_SHOW_PER_CENT
    return False
