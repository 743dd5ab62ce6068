"""Turns a video file or a series of images into frames for the frame store.

A source is either of those. A `Picture` has its crop, its masks and its excluded ranges of time,
and a `Reading` says which clock, colour matrix and bit depth to read it with.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from endostride.config.base import NOMINAL_FPS
from endostride.config.picture import Picture
from endostride.config.reading import Reading
from endostride.data.containers import has_flag, header_length, moving_pictures, open_video
from endostride.data.folders import irregularity, seconds_in
from endostride.data.image_series import ImageSeries, is_series
from endostride.data.images import Packer
from endostride.data.prefetch import map_ahead
from endostride.data.redaction import Redactor, find_crop
from endostride.data.video_files import (
    DamagedVideo,
    Frame,
    first_frame,
    packet_times,
    sample_frames,
    video_frames,
)
from endostride.errors import StudyError
from endostride.formats.frames import EXCLUDED, StoredFrame, StoreInfo

log = logging.getLogger(__name__)
Decoded = tuple[StoreInfo, Iterator[StoredFrame]]
SourceImage = tuple[int, float, np.ndarray]
"""A frame's number, its time in seconds and its uint8 RGB pixels [H, W, 3]."""
WHOLE = Picture()
_FRAMES_TO_FIND_A_CROP = 24
_MOST_LOST_FRAMES = 2_000_000
"""A damaged header can promise any number of frames."""
_WHITE_OF_16_BITS = 2**16 - 1
_ASSUMED = "{:g} frames a second are assumed. Give fps in the sheet, or with --fps."


def estimate_length(path: Path, fps: float | None) -> tuple[int, float]:
    """Returns a source's number of frames and its frames a second, without decoding it."""
    if not is_series(path):
        frames, rate = header_length(path)
        return frames, fps or rate
    times, _ = _times_of(ImageSeries(path), fps)
    return len(times), fps or _mean_rate(times)


def _mean_rate(times: np.ndarray) -> float:
    return float((len(times) - 1) / times[-1]) if times[-1] else NOMINAL_FPS


def estimate_times(
    path: Path, fps: float | None, reading: Reading | None = None
) -> tuple[np.ndarray, bool]:
    """Returns each frame's time in seconds, and whether their rate is only assumed.

    It reads a video's packets, but decodes only the first.
    """
    if is_series(path):
        return _times_of(ImageSeries(path), fps)
    times = packet_times(path)
    if fps:
        times = np.arange(len(times)) / fps
    return start_time(path, reading) + times, False


def start_time(path: Path, reading: Reading | None) -> float:
    """Returns the time of the first frame, in seconds."""
    if is_series(path) or (reading and reading.times_from == "first_picture"):
        return 0.0
    return first_frame(path).time


def _times_of(series: ImageSeries, fps: float | None) -> tuple[np.ndarray, bool]:
    """Returns each image's time in seconds, and whether their rate is only assumed.

    The times come from `fps`, or else from the images' names, or else from the nominal rate.
    """
    has_stacks = len(series) != len(series.names)
    if not fps and not has_stacks:
        named_seconds = seconds_in(series.names)
        if named_seconds:
            return np.array(named_seconds), False
    return np.arange(len(series)) / (fps or NOMINAL_FPS), not fps


def decode_source(
    path: Path,
    fps: float | None,
    packer: Packer,
    picture: Picture = WHOLE,
    every: int = 1,
    reading: Reading | None = None,
) -> Decoded:
    """Returns a store's description, and an iterator that decodes its frames.

    `fps`, if given, replaces the times in the source. A video keeps one frame in `every`.
    """
    picture = with_crop_found(path, picture)
    reading = reading or Reading()
    if is_series(path):
        info, frames = _decode_series(path, fps, packer, picture, reading)
    else:
        _, rate = estimate_length(path, fps)
        info = StoreInfo(packer.size, rate / every)
        info.warnings.extend(_stream_warnings(path, fps, picture))
        frames = _decode_video(path, fps, packer, picture, every, reading, info.warnings)
    return info, _with_exclusions_checked(frames, picture, path)


def _lazy_images(
    path: Path, fps: float | None, reading: Reading | None
) -> Iterator[tuple[int, float, Callable[[], np.ndarray]]]:
    """Yields each frame's number and time, and a function that gives its pixels at full size."""
    if is_series(path):
        series = ImageSeries(path, reading.bit_depth if reading else None)
        times, _ = _times_of(series, fps)
        for number, time in enumerate(times.tolist()):
            yield number, time, partial(series.image, number)
    else:
        for frame in video_frames(path, fps, threads=1, reading=reading):
            yield frame.number, frame.time, frame.full_size


def source_images(
    path: Path,
    fps: float | None,
    wanted: Collection[int],
    picture: Picture = WHOLE,
    reading: Reading | None = None,
) -> Iterator[SourceImage]:
    """Yields the `wanted` frames that exist, in order and at full size.

    The masks, and all that is outside the crop, are blacked out. So boxes keep their coordinates.
    """
    picture = with_crop_found(path, picture)
    redact = Redactor(picture, path)
    needed = {0, *wanted}  # The first frame sets the size that the others must have.
    for number, time, load in islice(_lazy_images(path, fps, reading), max(needed) + 1):
        if number not in needed:
            continue
        image = redact(load(), number, cut=False)
        if number not in wanted:
            continue
        if picture.excludes(time):
            raise StudyError(
                f"Frame {number} of {path} has a box but is excluded. Remove one or the other."
            )
        yield number, time, image


def shown_images(
    path: Path, fps: float | None, picture: Picture, count: int, reading: Reading | None = None
) -> Iterator[SourceImage]:
    """Yields the first `count` frames, cropped and masked but not scaled, unless excluded."""
    picture = with_crop_found(path, picture)
    redact = Redactor(picture, path)
    for number, time, load in islice(_lazy_images(path, fps, reading), count):
        if not picture.excludes(time):
            yield number, time, redact(load(), number)


def samples_of(path: Path, count: int) -> list[np.ndarray]:
    """Returns about `count` frames at full size, from all over a source."""
    if not is_series(path):
        return sample_frames(path, count)
    series = ImageSeries(path)
    step = max(1, len(series) // count)
    return [series.image(number) for number in range(0, len(series), step)]


def with_crop_found(path: Path, picture: Picture) -> Picture:
    """Returns `picture`, with a crop of "auto" replaced by the one that the frames show."""
    if picture.crop != "auto":
        return picture
    crop = find_crop(samples_of(path, _FRAMES_TO_FIND_A_CROP), path)
    log.info("%s is cropped to %d %d %d %d.", path, *crop)
    return picture.model_copy(update={"crop": crop})


def _with_exclusions_checked(
    frames: Iterator[StoredFrame], picture: Picture, path: Path
) -> Iterator[StoredFrame]:
    """Yields `frames`, and raises if an excluded range misses them all or if none is left.

    A mistyped range would otherwise leave in what was meant to be taken out.
    """
    last_time = 0.0
    keeps_a_frame = False
    for frame in frames:
        if frame.frame == 0 and any(stop and stop <= frame.time for _, stop in picture.exclude):
            raise StudyError(
                f"The picture of {path} starts at {frame.time:.2f} s, and an excluded range ends "
                "before that. Correct the range; or if it counts from the first picture, state "
                "times_from: first_picture."
            )
        last_time = frame.time
        if not math.isnan(frame.brightness):
            keeps_a_frame = True
        yield frame
    late_starts = [start for start, _ in picture.exclude if start > last_time]
    if late_starts:
        raise StudyError(
            f"{path} ends at {last_time:.2f} s, so nothing from {late_starts[0]:g} s on can be "
            "excluded. Correct the range."
        )
    if not keeps_a_frame:
        raise StudyError(f"All of {path} is excluded. Take it out of the sheet instead.")


def _stream_warnings(path: Path, fps: float | None, picture: Picture) -> Iterator[str]:
    with open_video(path) as container:
        stream = moving_pictures(container)[0]
        if not fps and has_flag(container, "no_timestamps"):
            _, rate = header_length(path)
            yield f"the stream has no container, and so no clock. {_ASSUMED.format(rate)}"
        if (picture.crop or picture.mask) and (stream.sample_aspect_ratio or 1) != 1:
            yield (
                f"a player stretches this video. Its crop and masks count the {stream.width} x "
                f"{stream.height} pixels that it stores, so check them in frames.html."
            )


def _decode_video(
    path: Path,
    fps: float | None,
    packer: Packer,
    picture: Picture,
    every: int,
    reading: Reading,
    warnings: list[str],
) -> Iterator[StoredFrame]:
    """Yields the frames to store. Damage is only a warning if all from there on is excluded."""
    scalers: dict[int, VideoReformatter] = defaultdict(VideoReformatter)
    redact = Redactor(picture, path)

    def scaled(frame: Frame, size: int) -> np.ndarray:
        # Scaling before the change to RGB spares most of the work.
        small = scalers[size].reformat(
            frame.picture, size, size, "rgb24", interpolation="AREA", threads=1
        )
        return frame.orientation.apply(small.to_ndarray())

    def stored(frame: Frame) -> StoredFrame:
        if picture.excludes(frame.time):
            return StoredFrame(frame.number, frame.time, *EXCLUDED)
        if redact.is_needed or frame.picture.interlaced_frame:
            image = redact(frame.full_size(), frame.number)
            return packer.row_of_image(frame.number, frame.time, image)
        return packer.row(frame.number, frame.time, partial(scaled, frame))

    promised, rate = estimate_length(path, fps)
    count = 0
    time = 0.0
    try:
        for frame in video_frames(path, fps, packer.threads, warnings, reading):
            count += 1
            time = frame.time
            if frame.number % every == 0:
                yield stored(frame)
    except DamagedVideo:
        open_ended = tuple((start, stop) for start, stop in picture.exclude if stop is None)
        rest_is_excluded = Picture(exclude=open_ended).excludes(time + 1 / rate)
        if not (count and rest_is_excluded):
            raise
        warnings.append(f"the file is damaged from {time:.2f} s on, in its excluded part.")
        # The lost frames keep their rows, so that their labels still have a place.
        lost_frames = min(max(promised - count, 1), _MOST_LOST_FRAMES)
        for lost in range(1, 1 + lost_frames):
            yield StoredFrame(count + lost - 1, time + lost / rate, *EXCLUDED)


def _decode_series(
    path: Path, fps: float | None, packer: Packer, picture: Picture, reading: Reading
) -> Decoded:
    """Returns the description and the frames of an image series, which threads decode ahead."""
    series = ImageSeries(path, reading.bit_depth)
    redact = Redactor(picture, path)
    times, is_assumed = _times_of(series, fps)
    if is_assumed and picture.exclude:
        raise StudyError(f"{path} is a folder of frames, so exclude needs its fps. Give that.")
    # This reads `series.white`, and so settles the bit depth before the threads start.
    warnings = list(_series_warnings(path, series, fps, is_assumed, reading))
    clipped = f"some pixels do not fit into {reading.bit_depth} bits, and are stored as white."

    def stored(number: int) -> StoredFrame:
        time = float(times[number])
        if picture.excludes(time):
            return StoredFrame(number, time, *EXCLUDED)
        # A crop and masks count the source's pixels, so then a JPEG must not be shrunk in decoding.
        if not redact.is_needed and series.is_jpeg(number):
            return packer.row(number, time, partial(series.image, number))
        row = packer.row_of_image(number, time, redact(series.image(number), number))
        if series.has_clipped and clipped not in warnings:
            warnings.append(clipped)
        return row

    # The first frame that is kept sets the size, before the threads start.
    kept = (number for number, time in enumerate(times) if not picture.excludes(time))
    first_kept = next(kept, 0)
    beginning = map(stored, range(first_kept + 1))
    rest = map_ahead(stored, range(first_kept + 1, len(series)), packer.threads)
    info = StoreInfo(packer.size, fps or _mean_rate(times), is_assumed, warnings)
    return info, chain(beginning, rest)


def _series_warnings(
    path: Path, series: ImageSeries, fps: float | None, is_assumed: bool, reading: Reading
) -> Iterator[str]:
    """Yields what was guessed about the images' order, their times and their bit depth."""
    if place := irregularity(series.names):
        yield (
            f"the images in {path} are not evenly numbered ({place}). They are taken as "
            "consecutive frames."
        )
    if is_assumed:
        yield _ASSUMED.format(NOMINAL_FPS)
    elif not fps:
        yield (
            "the images' names are taken as seconds. If they are not, give fps in the sheet, or "
            "with --fps."
        )
    if series.white not in (None, 1, _WHITE_OF_16_BITS) and not reading.bit_depth:
        yield (
            f"by the brightest pixel, {series.white} is taken as white in these images. If the "
            "camera has more bits, state its bit depth."
        )
