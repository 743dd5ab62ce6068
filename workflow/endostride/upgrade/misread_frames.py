"""Tells whether a frame store differs from what its source shows, as far as a quick look can.

A store is the file of one video's decoded frames. Its source is a video file, or a series of
images, which may be stacks of several pages or deep (of more than 8 bits).

A store may have been extracted without regard to the pages of a stack, decimal names, deep images,
orientation tags, several streams or an odd clock. This looks for the signs of each.
"""

from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from endostride.config.picture import Picture
from endostride.data.containers import has_flag, moving_pictures, open_video
from endostride.data.decoding import samples_of
from endostride.data.image_series import ImageSeries, is_series
from endostride.data.images import JPEG_START, jpeg_orientation
from endostride.data.orientation import Orientation
from endostride.data.video_files import LONGEST_GAP_SECONDS, first_frame, packet_times
from endostride.formats.frames import FrameStore

_SAMPLES = 24
_WHITE_OF_16_BITS = 2**16 - 1
_TOLERANCE_IN_FRAMES = 3.5
"""How far the time of a store's last frame may be from the source's."""


def misreading(store: FrameStore, source: Path, fps: float | None, picture: Picture) -> str | None:
    """Returns what is wrong with the store, as a phrase without a subject, if anything shows."""
    if is_series(source):
        reason = _series_misreading(store, source)
    else:
        reason = _video_misreading(store, source, fps)
    if reason:
        return reason
    if picture.crop or picture.mask:
        sizes = {image.shape for image in samples_of(source, _SAMPLES)}
        if len(sizes) > 1:
            return "was cropped or masked as if its size did not change"
    return None


def _series_misreading(store: FrameStore, source: Path) -> str | None:
    series = ImageSeries(source)
    has_stacks = len(series) > len(series.names)
    if has_stacks and len(store) == len(series.names):
        return "has only the first page of each stack"
    if series.names != natsorted(sorted(series.names), alg=ns.IGNORECASE):
        return "has the frames in the wrong order"
    if series.white not in (None, _WHITE_OF_16_BITS):
        return "has lost most of its deep images' bits"
    if _has_turned_jpegs(series):
        return "is not turned as its images say"
    return None


def _has_turned_jpegs(series: ImageSeries) -> bool:
    """Tells whether any of a sample of the images is a JPEG whose tag turns or mirrors it."""
    step = max(1, len(series) // _SAMPLES)
    for number in range(0, len(series), step):
        content = series.file(number).read_bytes()
        if content.startswith(JPEG_START) and jpeg_orientation(content) != Orientation():
            return True
    return False


def _video_misreading(store: FrameStore, source: Path, fps: float | None) -> str | None:
    with open_video(source) as container:
        kind = container.format.name
        may_jump = has_flag(container, "ts_discont")
        has_no_clock = has_flag(container, "no_timestamps")
        if moving_pictures(container)[0].index != container.streams.video[0].index:
            return "holds another picture stream than the main one"
    if first_frame(source).orientation.is_a_reflection:
        return "is not mirrored as the file says"
    if fps or len(store) < 2:
        return None
    if may_jump and np.diff(store.times).max() > LONGEST_GAP_SECONDS:
        return "takes a jump of the file's clock for time that passed"
    if kind == "avi" or has_no_clock:
        times = packet_times(source)
        if abs(times[-1] - store.times[-1]) > _TOLERANCE_IN_FRAMES * times[-1] / len(times):
            return "gives its frames wrong times"
    return None
