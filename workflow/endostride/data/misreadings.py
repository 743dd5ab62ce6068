"""Tells a frame store that release 0.1.0 read wrongly, as far as a quick look shows it."""

from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from endostride.config.picture import Picture
from endostride.data.containers import has_flag, moving_pictures, open_video
from endostride.data.decoding import samples_of
from endostride.data.image_series import ImageSeries, is_series
from endostride.data.images import jpeg_orientation
from endostride.data.video_files import LONGEST_GAP_SECONDS, first_frame, packet_times
from endostride.formats.frames import FrameStore

_SAMPLES = 24


def misreading(store: FrameStore, source: Path, fps: float | None, picture: Picture) -> str | None:
    """What is wrong with the store, if anything shows."""
    reason = _of_series(store, source) if is_series(source) else _of_video(store, source, fps)
    if not reason and (picture.crop or picture.mask):
        sizes = {image.shape for image in samples_of(source, _SAMPLES)}
        return "was cropped or masked as if its size did not change" if len(sizes) > 1 else None
    return reason


def _of_series(store: FrameStore, source: Path) -> str | None:
    series = ImageSeries(source)
    files = map(series.file, range(0, len(series), max(1, len(series) // _SAMPLES)))
    jpegs = (content for file in files if (content := file.read_bytes()).startswith(b"\xff\xd8"))
    if len(series) > len(series.names) == len(store):
        return "has only the first page of each stack"
    if series.names != natsorted(sorted(series.names), alg=ns.IGNORECASE):
        return "has the frames in the wrong order"
    if series.white not in (None, 2**16 - 1):
        return "has lost most of its deep images' bits"
    return (
        "is not turned as its images say" if any(map(any, map(jpeg_orientation, jpegs))) else None
    )


def _of_video(store: FrameStore, source: Path, fps: float | None) -> str | None:
    with open_video(source) as container:
        kind, may_jump = container.format.name, has_flag(container, "ts_discont")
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
        if abs(times[-1] - store.times[-1]) > 3.5 * times[-1] / len(times):
            return "gives its frames wrong times"
    return None
