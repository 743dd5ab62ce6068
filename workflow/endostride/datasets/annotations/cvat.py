"""Reads "CVAT for video 1.1" and "CVAT for images 1.1", as XML or in the zip file around it.

A *task* is one video or one set of images. A *job* is a stretch of a task, and a *project* has
several tasks. Any of the three can be exported. "For video" lists tracks, and "for images" lists
each frame with its shapes and tags.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element

from endostride.datasets.annotations.cvat_shapes import (
    attributes_of,
    shape_of,
    size_of,
    whole_number,
)
from endostride.datasets.annotations.files import xml_children, xml_root
from endostride.datasets.annotations.records import (
    MOST_FRAMES,
    AnnotatedFrame,
    AnnotatedVideo,
    Export,
    Mark,
)
from endostride.datasets.annotations.shapes import Size
from endostride.errors import StudyError, listed

if TYPE_CHECKING:
    from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn

_TOOL = "CVAT"
_LARGEST_IN_A_PROJECT = 10**12
"""In a project, the frames' numbers run on from one task to the next."""
_LONGEST_NAME_SHOWN = 100


@dataclass
class _Task:
    """A task or a job as the header describes it, and what has been read of it so far."""

    place: str
    names: tuple[str, ...]
    frames: range | None
    """The frames of the source video that it holds, if the header says."""
    is_video: bool
    size: Size | None
    offset: int = 0
    """What a project's export has added to the number of each frame."""
    marks: list[Mark] = field(default_factory=list)
    listed: set[int] = field(default_factory=set)
    """The frames that an export for images lists."""
    deleted: list[range] = field(default_factory=list)
    """The frames that a track passes over, as it does those that were deleted."""

    def frame(self, text: str | None, place: str) -> int:
        """Returns the frame of the source video that a number in the export stands for."""
        frame = whole_number(text, "frame", place, _LARGEST_IN_A_PROJECT) - self.offset
        if not 0 <= frame <= MOST_FRAMES:
            raise self.lacks(frame, place)
        return frame

    def lacks(self, frame: int, place: str) -> StudyError:
        """Returns the error for a frame that is not among its frames."""
        return StudyError(
            f"{place}: frame {frame} is not among those that start_frame, stop_frame and "
            "frame_filter give. Export the task again, by itself."
        )


class _Image(NamedTuple):
    """An image that an export for images lists."""

    frame: AnnotatedFrame
    size: Size | None
    subset: str
    is_of_video: bool
    """Whether CVAT took it from a video. If not, it is a file of its own."""


class _Reader:
    """Goes through one export."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tasks: dict[str, _Task] = {}
        """By id. The one task of an export that is not a project's has the empty id."""
        self.images: list[_Image] = []
        self.labels: dict[str, None] = {}
        self.tags: set[str] = set()
        """The labels that can only be tags."""
        self.tracks = 0
        for element in xml_children(path):
            if element.tag == "meta":
                self._read_header(element)
            elif element.tag == "track":
                self._read_track(element)
            elif element.tag == "image":
                self._read_image(element)

    def _read_header(self, meta: Element) -> None:
        for label in meta.iterfind("*/labels/label"):
            if not label.findtext("parent"):  # The points of a skeleton are labels too.
                name = self._label(label.findtext("name"), str(self.path))
                if label.findtext("type") == "tag":
                    self.tags.add(name)
        single = meta.find("task")
        if single is None:
            single = meta.find("job")
        if single is not None:
            self.tasks[""] = _task(single, meta, str(self.path))
        offset = 0
        subset = None
        for element in meta.iterfind("project/tasks/task"):
            number = whole_number(element.findtext("id"), "id", str(self.path), 10**12)
            task = _task(element, meta, f"{self.path}, task {number}")
            if element.findtext("subset") != subset:
                subset = element.findtext("subset")
                offset = 0
            task.offset = offset
            if task.frames:
                offset += task.frames[-1] + task.frames.step
            self.tasks[str(number)] = task

    def _label(self, name: str | None, place: str) -> str:
        """Returns a label's name, and adds it to those that were looked for."""
        if not (name and name.strip()):
            raise StudyError(f"{place}: a label has no name. Export it again.")
        self.labels[name] = None
        return name

    def _task_of(self, element: Element, place: str) -> _Task:
        if not self.tasks:
            self.tasks[""] = _Task(str(self.path), (), frames=None, is_video=False, size=None)
        task = self.tasks.get("") or self.tasks.get(element.get("task_id", ""))
        if task is None:
            raise StudyError(f"{place}: its task_id is not in the header. Export it again.")
        return task

    def _read_track(self, track: Element) -> None:
        self.tracks += 1
        written_id = track.get("id", "")
        number = written_id if re.fullmatch(r"\d{1,12}", written_id) else str(self.tracks - 1)
        place = f"{self.path}, track {number}"
        task = self._task_of(track, place)
        if not task.frames:
            raise StudyError(
                f"{self.path} does not say which frames were annotated, as its header has no "
                "stop_frame or size. Export it from CVAT again."
            )
        label = self._label(track.get("label"), place)
        task.marks += _marks_of_track(track, label, number, task, task.frames, place)

    def _read_image(self, image: Element) -> None:
        name = image.get("name", "")
        shown = re.split(r"[/\\]", name)[-1][:_LONGEST_NAME_SHOWN]
        if not shown:
            raise StudyError(f"{self.path}: an image has no name. Export it again.")
        place = f"{self.path}, image {shown}"
        task = self._task_of(image, place)
        size = size_of(image.get("width"), image.get("height"), place) or task.size
        frame = 0
        if task.is_video:
            numbered = re.fullmatch(r"frame_(\d+)(?:\.\w+)?", name)
            frame = task.frame(numbered[1] if numbered else image.get("id"), place)
        marks = [
            Mark(
                self._label(element.get("label"), place),
                frame,
                frame + 1,
                shape_of(element, place),
                size=size,
                attributes=attributes_of(element),
            )
            for element in image
            if element.get("outside") != "1"
        ]
        if task.is_video:
            task.listed.add(frame)
            task.marks += marks
        described = AnnotatedFrame(name, _TOOL, place, (), marks, task.names)
        self.images.append(_Image(described, size, image.get("subset", ""), task.is_video))


def _task(element: Element, meta: Element, place: str) -> _Task:
    """Returns a task or a job. Versions differ in whether it or the header has its source."""

    def text(name: str) -> str | None:
        return (element.findtext(name) or meta.findtext(name) or "").strip() or None

    filtered = re.search(r"step\s*=\s*(\w+)", text("frame_filter") or "")
    step = max(whole_number(filtered[1], "frame_filter", place), 1) if filtered else 1
    start = whole_number(text("start_frame") or "0", "start_frame", place)
    count = whole_number(text("size") or "0", "size", place)
    frames = None
    # Some versions write a stop_frame of 0 for a task that goes on to the end.
    if stop := whole_number(text("stop_frame") or "0", "stop_frame", place):
        frames = range(start, stop + 1, step)
    elif count:
        frames = range(start, min(start + count * step, MOST_FRAMES + 1), step)
    return _Task(
        place=place,
        names=tuple(filter(None, (text("source"), text("name")))),
        frames=frames,
        is_video=text("mode") == "interpolation",
        size=size_of(text("original_size/width"), text("original_size/height"), place),
    )


def _marks_of_track(
    track: Element, label: str, number: str, task: _Task, frames: range, place: str
) -> list[Mark]:
    """Returns a mark for each entry of a track that is not outside, up to the next entry."""
    by_frame = {task.frame(entry.get("frame"), place): entry for entry in track}
    if len(by_frame) < len(track):
        raise StudyError(f"{place}: it has two shapes in one frame. Export it again.")
    starts = sorted(by_frame)
    end = frames[-1] + frames.step
    # A shape outside any track is written as a track that ends in the next frame; but CVAT leaves
    # that end out if the next frame is the last.
    if len(starts) == 1 and starts[0] + frames.step == frames.stop - 1:
        end = frames[-1]
    lists_every_frame = any(entry.get("keyframe") == "0" for entry in track)
    marks = []
    for start, stop in zip(starts, [*starts[1:], end], strict=False):
        entry = by_frame[start]
        if entry.get("outside") == "1":
            continue
        if start not in frames:
            raise task.lacks(start, place)
        where = f"{place}, frame {start}"
        has_gap = stop > start + frames.step
        if has_gap and lists_every_frame:
            task.deleted.append(range(start + frames.step, stop))
        is_moving = has_gap and stop in by_frame
        next_shape = shape_of(by_frame[stop], f"{place}, frame {stop}") if is_moving else None
        shape = shape_of(entry, where)
        attributes = attributes_of(entry)
        marks.append(Mark(label, start, stop, shape, next_shape, task.size, attributes, number))
    if len(marks) == 1 and marks[0].stop <= marks[0].start + frames.step:
        return [marks[0]._replace(track="")]
    return marks


def _seen(task: _Task) -> range | list[int]:
    """Returns the frames of a video that its annotator saw."""
    if task.listed or not task.frames:
        return sorted(task.listed)
    if not task.deleted:
        return task.frames
    seen: list[int] = []
    next_frame = task.frames.start
    for gap in sorted(task.deleted, key=lambda gap: gap.start):
        seen += range(next_frame, gap.start, task.frames.step)
        after_gap = gap.stop + (task.frames.start - gap.stop) % task.frames.step
        next_frame = max(next_frame, after_gap)
    return [*seen, *range(next_frame, task.frames.stop, task.frames.step)]


def is_cvat(path: Path) -> bool:
    """Tells whether `path` is one of CVAT's two XML formats, or a zip file that holds one."""
    return xml_root(path) == "annotations"


def read_cvat(path: Path) -> Export:
    """Returns the annotated videos of an export, and its images that are files of their own."""
    reader = _Reader(path)
    labels = tuple(reader.labels)
    files = [image.frame for image in reader.images if not image.is_of_video]
    export = Export(frames=[frame._replace(labels=labels) for frame in files])
    if not reader.images:
        marked = {mark.label for task in reader.tasks.values() for mark in task.marks}
        dropped = [label for label in labels if label in reader.tags and label not in marked]
        labels = tuple(label for label in labels if label not in reader.tags or label in marked)
        if dropped:
            export.warnings.append(
                f"{path} is an export for video, which drops the tags {listed(dropped)}. To have "
                "them, export it as 'CVAT for images 1.1'."
            )
    for task in reader.tasks.values():
        # An export for images lists every frame that was seen.
        is_unseen = bool(reader.images) and not task.listed and not task.marks
        if not is_unseen and (seen := _seen(task)):
            video = AnnotatedVideo(
                _TOOL, task.place, task.names, labels, task.marks, "frames", seen
            )
            export.videos.append(video)
    return export


def read_cvat_images(path: Path) -> list[AnnotatedImage]:
    """Returns the images of an export "for images", as a data set of still images takes them.

    If a project has one name in several subsets, each such name begins with its subset's.
    """
    from endostride.datasets.image_annotations.records import AnnotatedImage

    reader = _Reader(path)
    if reader.tracks:
        raise StudyError(
            f"{path} has tracks, and does not name its images. Export it as 'CVAT for images 1.1'."
        )
    labels = tuple(reader.labels)
    counts = Counter(image.frame.name for image in reader.images)
    images = []
    for frame, size, subset, _ in reader.images:
        name = f"{subset}/{frame.name}" if subset and counts[frame.name] > 1 else frame.name
        images.append(AnnotatedImage(name, size, list(_drawn(frame, size)), labels, frame.place))
    return images


def _drawn(frame: AnnotatedFrame, size: Size | None) -> Iterator[Drawn]:
    from endostride.datasets.image_annotations.records import Drawn

    for mark in frame.marks:
        shape = mark.shape
        if shape is None:
            yield Drawn(mark.label, None)
        elif size is None:
            raise StudyError(f"{frame.place} has no width and height. Export it again.")
        else:
            outline = partial(shape.outline, size) if shape.has_outline else None
            yield Drawn(mark.label, shape.corners(size), outline)
