"""Reads REAL-Colon's polyps: their boxes, from an XML file for each frame, and lesion_info.csv."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from endostride.datasets import voc
from endostride.datasets.archives import Member, numbered_files
from endostride.datasets.markings import MarkedFrame, Marking
from endostride.datasets.real_colon_files import frame_number
from endostride.errors import StudyError
from endostride.formats.dataset import Lesion, Video
from endostride.formats.sheets import Sheet

if TYPE_CHECKING:
    from endostride.formats.labels import Flag

_LONGEST_SIDE = 10_000
"""In pixels. The published frames have at most 1,352."""


def _annotations(video: Video, frames: int) -> Iterator[tuple[Member, list[dict[str, str]]]]:
    """Yields each XML file of a video that has this many `frames`, with its objects' fields."""
    assert video.label_source
    for member in numbered_files(video.label_source, frame_number(video.name, "xml")):
        if member.number >= frames:
            raise StudyError(
                f"{member.place} is past the last frame, {frames - 1}. "
                "Download the annotations again."
            )
        yield member, voc.parse(member.content, member.place).objects


def read_flag(video: Video, frames: int) -> Flag:
    """Returns whether each frame has a box, with the polyps' ids. Without a file it is unknown."""
    from endostride.formats.labels import Flag

    labels = Flag.unknown(frames)
    for member, objects in _annotations(video, frames):
        labels.values[member.number] = bool(objects)
        ids = {fields["unique_id"] for fields in objects if fields.get("unique_id")}
        labels.ids[member.number] = tuple(sorted(ids))
    return labels


def read_markings(video: Video, frames: int) -> Iterator[MarkedFrame]:
    """Yields the boxes of each frame that has a file, in no order. Some reach out of the frame."""
    for member, objects in _annotations(video, frames):
        boxes = [voc.corners(fields, member.place) for fields in objects]
        yield MarkedFrame(member.number, *_frame_size(member), {"polyp": Marking(boxes)})


def _frame_size(member: Member) -> tuple[int, int]:
    """Returns the width and the height that a well-formed annotation gives for its frame.

    The frame itself cannot tell, since its archive may have been deleted.
    """
    root = ElementTree.fromstring(member.content.lstrip())
    try:
        width, height = (int(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
    except ValueError:
        width = height = 0
    if not (0 < width <= _LONGEST_SIDE and 0 < height <= _LONGEST_SIDE):
        raise StudyError(
            f"{member.place} lacks its frame's <width> and <height> in <size>, as whole numbers "
            f"from 1 to {_LONGEST_SIDE:,}. Add them, or download the annotations again."
        )
    return width, height


def read_lesions(path: Path) -> dict[str, dict[str, Lesion]]:
    """Returns the lesions in the table at `path`, by video and then by id."""
    lesions: dict[str, dict[str, Lesion]] = defaultdict(dict)
    for row in Sheet(path, ("unique_object_id", "unique_video_name")):
        lesion = Lesion(size_mm=row.number("size_[mm]"), histology=row.text("histology_class"))
        video = row.required("unique_video_name")
        lesions[video][row.required("unique_object_id")] = lesion
    return lesions
