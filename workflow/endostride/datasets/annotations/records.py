"""Describes what an annotation tool has exported, in the same terms for every tool."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from endostride.datasets.annotations.shapes import Shape, Size

MOST_FRAMES = 5_000_000
"""No frame's number in an export is above this, which is 55 hours at 25 frames a second."""

Clock = Literal["frames", "positions", "samples", "seconds", "ticks"]
"""What the `start` and the `stop` of a mark count.

- frames: the video's frames, as the column `frame` of a label sheet does.
- positions: the images of a folder from 0, whatever their names are.
- samples: single frames that were taken from the video, `rate` times a second.
- seconds: the time that a player shows.
- ticks: that time in steps from 0, of which there are `rate` in a second.
"""
Attributes = tuple[tuple[str, str], ...]
"""Each attribute's name and its value."""


class Mark(NamedTuple):
    """One label that is present from `start` until just before `stop`."""

    label: str
    """It is empty if the mark has only attributes."""
    start: float
    stop: float
    """It equals `start` for an event that has no duration."""
    shape: Shape | None = None
    next_shape: Shape | None = None
    """The shape at `stop`, if the shape moves towards one."""
    size: Size | None = None
    """The width and height of the picture that it was drawn on, if the export says."""
    attributes: Attributes = ()
    track: str = ""
    """Marks of one track show the same thing. It is empty for a mark that stands alone."""

    def shape_at(self, moment: float) -> Shape | None:
        """Returns the shape at a moment between `start` and `stop`."""
        if self.shape is None or self.next_shape is None or moment <= self.start:
            return self.shape
        return self.shape.towards(self.next_shape, (moment - self.start) / (self.stop - self.start))


@dataclass(frozen=True)
class AnnotatedVideo:
    """One pass of an annotator through a video, or through a part of it."""

    tool: str
    place: str
    """The file and the place in it, for messages. It names no person."""
    names: tuple[str, ...]
    """What the export calls the video, the most trustworthy first."""
    labels: tuple[str, ...]
    """All that were looked for. One that has no mark in a frame that was seen is absent there."""
    marks: Sequence[Mark]
    clock: Clock
    seen: Sequence[int] = ()
    """For frames, positions and samples: those that the annotator saw, in rising order."""
    span: tuple[float, float] = (0, math.inf)
    """For seconds and ticks: from when to when the annotator watched, in seconds."""
    rate: float = 1.0


class AnnotatedFrame(NamedTuple):
    """An image that is known only by its name, and may be a frame of a video."""

    name: str
    tool: str
    place: str
    labels: tuple[str, ...]
    marks: Sequence[Mark]
    """Their `start` and `stop` mean nothing yet."""
    video_names: tuple[str, ...] = ()
    """What may be the name of its video."""


@dataclass
class Export:
    """All that was read from one export."""

    videos: list[AnnotatedVideo] = field(default_factory=list)
    frames: list[AnnotatedFrame] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
