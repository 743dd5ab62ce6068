"""Gives what labels need to know of a video: the times and the sizes of its frames.

Each is looked up only when it is asked for, since the video may have been deleted once its frames
were stored.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from endostride.data.traits import numbers_of
from endostride.datasets.fingerprints import holds_content
from endostride.datasets.sheet_entries import Timeline, positions_of
from endostride.errors import StudyError
from endostride.formats.dataset import Video

if TYPE_CHECKING:
    from endostride.data.image_series import ImageSeries


class Footage:
    """One video, as its labels see it."""

    def __init__(self, video: Video, timeline: Timeline | None = None) -> None:
        """Without a `timeline`, the times are read from the video's file."""
        self.video = video
        self._timeline = timeline

    @cached_property
    def is_there(self) -> bool:
        """Whether the video's file or folder can still be read."""
        return holds_content(self.video.source)

    def _require_source(self, what: str) -> None:
        if not self.is_there:
            raise StudyError(
                f"{self.video.source} is gone, and the labels of {self.video.name} need {what}. "
                "Put it back."
            )

    @cached_property
    def timeline(self) -> Timeline:
        """The frames' times, as the study counts them."""
        if self._timeline is not None:
            return self._timeline
        from endostride.data.decoding import estimate_length, estimate_times

        self._require_source("the times of its frames")
        video = self.video
        _, rate = estimate_length(video.source, video.fps)
        times, fps_assumed = estimate_times(video.source, video.fps, video.reading)
        return Timeline(times, rate, fps_assumed, video.file_numbers)

    @cached_property
    def played(self) -> Timeline:
        """The frames' times as a player counts them. It is `timeline` if the two agree.

        An annotation tool plays the file, and knows nothing of the study's fps and times_from.
        """
        video = self.video
        from_first_picture = video.reading and video.reading.times_from == "first_picture"
        if not (video.fps or from_first_picture) or is_folder(video):
            return self.timeline
        from endostride.data.decoding import estimate_length, estimate_times

        self._require_source("the times that a player gives its frames")
        times, _ = estimate_times(video.source, None)
        times = times[: len(self.timeline)]
        if np.allclose(times, self.timeline.times[: len(times)], rtol=0, atol=1e-6):
            return self.timeline
        _, rate = estimate_length(video.source, None)
        return Timeline(times, rate, fps_assumed=False)

    @cached_property
    def positions(self) -> dict[int, int]:
        """Each image's place in its folder by the number in its name, if labels go by those."""
        return positions_of(self.video.file_numbers)

    def as_written(self, positions: list[int]) -> list[int]:
        """Returns the numbers by which a label sheet means the frames at these `positions`."""
        if not self.video.file_numbers:
            return positions
        numbers = numbers_of(self.video.file_numbers)
        return [numbers[position] for position in positions]

    def size(self, position: int) -> tuple[int, int]:
        """Returns the width and height of an upright frame, or of the last if it is past that."""
        self._require_source("the size of its frames")
        if self._series is None:
            return self._size_of_video
        return self._series.size(min(position, len(self._series) - 1))

    @cached_property
    def _series(self) -> ImageSeries | None:
        from endostride.data.image_series import ImageSeries, is_series

        return ImageSeries(self.video.source) if is_series(self.video.source) else None

    @cached_property
    def _size_of_video(self) -> tuple[int, int]:
        from endostride.data.video_files import first_frame

        height, width, _ = first_frame(self.video.source).full_size().shape
        return width, height


def is_folder(video: Video) -> bool:
    """Tells whether a video is a folder of frames. If it is gone, its name has to tell."""
    return video.source.is_dir() or not (video.source.suffix or video.source.exists())
