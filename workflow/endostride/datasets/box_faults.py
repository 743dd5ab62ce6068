"""Finds boxes that cannot be in the pixels of their frames."""

from collections.abc import Mapping, Sequence

from endostride.config.base import Record
from endostride.config.picture import Rectangle
from endostride.errors import listed
from endostride.formats.dataset import Box

_LARGEST_SHARE = 2
"""A box that ends before this pixel is in shares of the frame, which may overshoot 1 a little."""
_LARGEST_PER_CENT = 101
_MOST_OVERSHOOT = 0.1
"""Of the frame's side."""
_RARE = 0.05
"""Up to this share of a data set's boxes may be of things that are leaving the picture."""
_BOXES_THAT_SHOW_PER_CENT = 10

_IN_PIXELS = "Write x1, y1, x2 and y2 in pixels of the video as it is given here"
_FAULTS = {
    "past the end": "are in frames past the end of the video. Frames count from 0",
    "shares": f"lie within 0 to 1, as if they were shares of the frame. {_IN_PIXELS}",
    "outside": f"lie wholly outside the picture. {_IN_PIXELS}, before any crop",
    "far out": f"reach far outside the picture. {_IN_PIXELS}, before any crop",
    "per cent": f"all lie within 0 to 100, as if they were per cent of the frame. {_IN_PIXELS}",
}


class BoxFindings(Record):
    """Of one video."""

    boxes: int
    distinct: int
    faults: dict[str, tuple[int, str]]
    """For each kind of fault, how many boxes have it, and a description of the first."""


def examine_boxes(
    boxes: Sequence[Box], sizes: Mapping[int, tuple[int, int]] | None, crop: Rectangle | None
) -> BoxFindings:
    """`sizes` has the width and height of each frame that exists. None if the source is gone."""
    faults: dict[str, tuple[int, str]] = {}
    for box in boxes:
        size = sizes.get(box.frame) if sizes else None
        is_past_the_end = sizes is not None and size is None
        if kind := "past the end" if is_past_the_end else _fault(box, size, crop):
            count, first = faults.get(kind, (0, _described(box, size)))
            faults[kind] = count + 1, first
    if sizes and not faults and _look_like_per_cent(boxes, sizes):
        faults["per cent"] = len(boxes), _described(boxes[0], sizes[boxes[0].frame])
    corners = {(box.x1, box.y1, box.x2, box.y2) for box in boxes}
    return BoxFindings(boxes=len(boxes), distinct=len(corners), faults=faults)


def _fault(box: Box, size: tuple[int, int] | None, crop: Rectangle | None) -> str | None:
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
    return "far out" if share_inside < 0.5 or overshoot > _MOST_OVERSHOOT else None


def _look_like_per_cent(boxes: Sequence[Box], sizes: Mapping[int, tuple[int, int]]) -> bool:
    """Whether the boxes keep to the first 100 pixels of frames that are clearly larger."""
    frames_are_larger = all(max(size) > 1.5 * _LARGEST_PER_CENT for size in sizes.values())
    return frames_are_larger and all(max(box.x2, box.y2) <= _LARGEST_PER_CENT for box in boxes)


def _described(box: Box, size: tuple[int, int] | None) -> str:
    text = f"{box.x1:g}, {box.y1:g}, {box.x2:g}, {box.y2:g} in frame {box.frame}"
    return f"{text} ({size[0]} x {size[1]} pixels)" if size else text


def box_messages(origin: str, findings: Mapping[str, BoxFindings]) -> tuple[list[str], list[str]]:
    """Returns the problems and the warnings, with one line for each kind of fault.

    `findings` are by video, and `origin` names the place of their boxes.
    """
    problems: list[str] = []
    warnings: list[str] = []
    total = sum(each.boxes for each in findings.values())
    for kind, fault in _FAULTS.items():
        faulty = {name: each.faults[kind] for name, each in findings.items() if kind in each.faults}
        if not faulty:
            continue
        count = sum(number for number, _ in faulty.values())
        video, (_, example) = next(iter(faulty.items()))
        message = (
            f"{origin}: {count:,} of {total:,} boxes, in {listed(list(faulty))}, {fault}. "
            f"The first is {example} of {video}."
        )
        if kind == "far out":
            may_be_right = count <= _RARE * total
        elif kind == "per cent":  # A few lesions may well be in the top left corner.
            distinct = sum(each.distinct for each in findings.values())
            may_be_right = count < total or distinct < _BOXES_THAT_SHOW_PER_CENT
        else:
            may_be_right = False
        (warnings if may_be_right else problems).append(message)
    return problems, warnings
