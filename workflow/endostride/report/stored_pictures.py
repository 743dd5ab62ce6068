"""Reads stored frames as small pictures, with their labels in words and their regions drawn.

A frame's regions are its boxes and outlines. An index lists a data set's videos, and a still image
counts as a video of one frame. A store is the file of one video's frames, or of many still images.
A position counts the frames of a video, and is 0 for a still image.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from endostride.data.images import resize
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.regions import Regions, StoredRegions
from endostride.report.unusable import origin_of
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

SIDE = 96
"""The side of a small picture, in pixels."""
_COLOURS = ((0, 255, 0), (0, 255, 255), (255, 255, 0), (80, 120, 255), (255, 0, 255))
"""Green and cyan come first, since the pictures are red."""
_OPEN_FILES = 64
_UNLABELLED = "no label"


def label_colour(number: int) -> tuple[int, int, int]:
    """Returns the red, green and blue in which the label with that number is drawn."""
    return _COLOURS[number % len(_COLOURS)]


class Listed(NamedTuple):
    """A video as one index lists it, with the task whose labels that index has, if any."""

    video: IndexedVideo
    dataset: DatasetIndex
    task: Task | None

    @property
    def origin(self) -> tuple[str, str]:
        """Returns the name of the video's data set, and the video's name within that."""
        return origin_of(self.dataset, self.video)


class StoredPictures:
    """Makes the small pictures of a page. It opens each file once for a run of its pictures."""

    def __init__(
        self,
        marked: Sequence[tuple[Task, DatasetIndex]] = (),
        shown: Callable[[str], str] = str,
    ) -> None:
        """`marked` are the tasks whose regions are drawn, and `shown` says what to call a label."""
        self._shown = shown
        self.store = lru_cache(_OPEN_FILES)(FrameStore)
        self._regions = lru_cache(_OPEN_FILES)(StoredRegions)
        self._labels_in: dict[Path, np.ndarray] = {}
        self._marked: dict[tuple[str, str], list[Listed]] = {}
        for task, index in marked:
            for video in index.videos:
                listed = Listed(video, index, task)
                self._marked.setdefault(listed.origin, []).append(listed)
        labels = dict.fromkeys(label for task, _ in marked for label in task.labels.flags)
        self._colours = {label: label_colour(number) for number, label in enumerate(labels)}

    def colours(self, videos: Sequence[Listed]) -> dict[str, str]:
        """Returns the CSS colour of each label that may be drawn on these videos."""
        marked = (other for listed in videos for other in self._marked.get(listed.origin, ()))
        labels = {label for other in marked if other.task for label in other.task.labels.flags}
        return {
            self._shown(label): f"rgb{colour}"
            for label, colour in self._colours.items()
            if label in labels
        }

    def _labels(self, listed: Listed) -> np.ndarray:
        """Returns the labels of the video's frames, as floats [frames, columns]."""
        video, index, task = listed
        if not (task and task.labels.columns):
            return np.empty((video.frames, 0))
        if video.labels not in self._labels_in:
            if len(self._labels_in) > _OPEN_FILES and not video.is_still:
                self._labels_in.clear()
            self._labels_in[video.labels] = frame_labels(task, index, video)
        labels = self._labels_in[video.labels]
        return labels if video.row is None else labels[video.row : video.row + 1]

    def words(self, listed: Listed, position: int) -> list[str]:
        """Returns a frame's class, its number, or those of its yes/no labels that are yes."""
        if not (listed.task and listed.task.labels.columns):
            return []
        columns = listed.task.labels
        values = self._labels(listed)[position].tolist()
        if columns.flags:
            pairs = zip(columns.flags, values, strict=True)
            return [self._shown(flag) for flag, value in pairs if value == 1]
        if np.isnan(values[0]):
            return []
        if columns.number:
            return [f"{self._shown(columns.number)} {values[0]:g}"]
        return [listed.dataset.classes[int(values[0])]]

    def classes(self, image: Listed) -> list[str]:
        """Returns the groups that a still image belongs to by its labels. There is at least one."""
        if not (image.task and image.task.labels.columns) or image.task.labels.number:
            return [""]
        if words := self.words(image, 0):
            return words
        flags = image.task.labels.flags
        if not flags or np.isnan(self._labels(image)).all():
            return [_UNLABELLED]
        return [f"no {self._shown(flags[0])}" if len(flags) == 1 else "none of the labels"]

    def has_regions(self, listed: Listed) -> np.ndarray:
        """Returns bool [frames]: which of the video's frames have a box or an outline."""
        found = np.zeros(listed.video.frames, bool)
        for marked in self._marked_as(listed):
            found |= (self._labels(marked) == 1).any(axis=1)
        return found

    def _marked_as(self, listed: Listed) -> list[Listed]:
        """Returns the same video in each task that has regions. Boxes that are cut out get none."""
        if listed.task and listed.task.level == "box":
            return []
        return self._marked.get(listed.origin, [])

    def picture(self, listed: Listed, position: int) -> np.ndarray:
        """Returns a frame with its regions, as uint8 RGB [SIDE, SIDE, 3]."""
        video = listed.video
        (frame,) = self.store(video.store).decode([(video.row or 0) + position])
        image = np.array(resize(frame, SIDE))
        for marked in self._marked_as(listed):
            assert marked.task
            regions = self._regions(marked.video.labels).at((marked.video.row or 0) + position)
            if regions:
                colours = [self._colours[label] for label in marked.task.labels.flags]
                draw_regions(image, regions, colours)
        return image


def draw_regions(
    image: np.ndarray, regions: Regions, colours: Sequence[tuple[int, int, int]]
) -> None:
    """Draws each label's outline, or else its boxes, into a shrunken frame [H, W, 3].

    Nothing is drawn where the frame is hidden.
    """
    height, width, _ = image.shape

    def shrunk(pixels: np.ndarray) -> np.ndarray:
        return cv2.resize(pixels.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)

    drawn = image.copy()
    scale = np.array([width / regions.width, height / regions.height])
    layers = zip(regions.truth(), regions.outlines, regions.boxes, colours, strict=True)
    for pixels, outline, boxes, colour in layers:
        if outline:
            shares = shrunk(pixels)
            # Relative to the fullest pixel, so that a tiny finding still shows.
            inside = (shares > shares.max() / 2).astype(np.uint8)
            contours, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(drawn, contours, -1, colour)
            continue
        for x1, y1, x2, y2 in boxes:
            first = np.floor(scale * (x1, y1)).astype(int)
            last = np.ceil(scale * (x2, y2)).astype(int) - 1
            cv2.rectangle(drawn, first.tolist(), last.tolist(), colour)
    visible = shrunk(regions.visible()) > 0.5
    image[visible] = drawn[visible]
