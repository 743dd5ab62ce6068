"""Finds the sizes of a recording's frames without decoding all of it."""

from collections.abc import Callable, Mapping
from pathlib import Path

from endostride.data.containers import header_length
from endostride.data.image_series import ImageSeries, is_series
from endostride.data.images import size_and_turn
from endostride.data.orientation import Orientation
from endostride.data.video_files import first_frame, packet_times, sample_frames

Size = tuple[int, int]
"""The width and height of an upright frame, in pixels."""
_SAMPLES = 24


def frame_sizes(path: Path, expected: Mapping[int, tuple[float, float]]) -> dict[int, Size]:
    """Returns the size of each of the `expected` frames that exists.

    `expected` has the least width and height that a frame is thought to have. A video is looked at
    more closely only where its start speaks against that.
    """
    if is_series(path):
        series = ImageSeries(path)
        return {number: series.size(number) for number in expected if number < len(series)}
    height, width, _ = first_frame(path).full_size().shape
    if any(right > width or bottom > height for right, bottom in expected.values()):
        for image in sample_frames(path, _SAMPLES):  # It may change its size.
            height = max(height, image.shape[0])
            width = max(width, image.shape[1])
    count, _ = header_length(path)
    if max(expected, default=0) >= count:
        count = len(packet_times(path))
    return {number: (width, height) for number in expected if number < count}


def sizes_and_turns(path: Path) -> Callable[[int], tuple[Size, Orientation]]:
    """Returns a function that gives a frame's upright size, and the turn that made it upright.

    It takes the frame's number. In a video, the first frame stands for all.
    """
    if is_series(path):
        series = ImageSeries(path)
        return lambda number: size_and_turn(series.file(number))
    first = first_frame(path)
    height, width, _ = first.full_size().shape
    return lambda number: ((width, height), first.orientation)
