"""Turns a video file or a series of images into frames for the store."""

import logging
import math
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
from endostride.data.images import Packer, resize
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
_ASSUMED = "{:g} frames a second are assumed. Give fps in the sheet."


def estimate_length(path: Path, fps: float | None) -> tuple[int, float]:
    """Frames and frames a second, without decoding."""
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
    """Returns each frame's time, and whether their rate is only assumed. It reads a video's
    packets, but decodes only the first."""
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
    if not fps and len(series) == len(series.names) and (named := seconds_in(series.names)):
        return np.array(named), False
    return np.arange(len(series)) / (fps or NOMINAL_FPS), not fps


def decode_source(
    path: Path,
    fps: float | None,
    packer: Packer,
    picture: Picture = WHOLE,
    every: int = 1,
    reading: Reading | None = None,
) -> Decoded:
    """`fps`, if given, replaces the times in the source. A video keeps one frame in `every`."""
    picture = _with_crop_found(path, picture)
    reading = reading or Reading()
    if is_series(path):
        info, frames = _decode_series(path, fps, packer, picture, reading)
    else:
        info = StoreInfo(packer.size, estimate_length(path, fps)[1] / every)
        info.warnings.extend(_about_the_stream(path, fps, picture))
        frames = _decode_video(path, fps, packer, picture, every, reading, info.warnings)
    return info, _with_every_range_met(frames, picture, path)


def _lazy_images(
    path: Path, fps: float | None, reading: Reading | None
) -> Iterator[tuple[int, float, Callable[[], np.ndarray]]]:
    """Yields each frame's number and time, and a function that gives its pixels at full size."""
    if is_series(path):
        series = ImageSeries(path, reading.bit_depth if reading else None)
        for number, time in enumerate(_times_of(series, fps)[0].tolist()):
            yield number, time, partial(series.image, number)
    else:
        for frame in video_frames(path, fps, 1, reading=reading):
            yield frame.number, frame.time, frame.full_size


def source_images(
    path: Path,
    fps: float | None,
    wanted: Collection[int],
    picture: Picture = WHOLE,
    reading: Reading | None = None,
) -> Iterator[SourceImage]:
    """The `wanted` frames that exist, in order and at full size."""
    picture = _with_crop_found(path, picture)
    redact, kept = Redactor(picture, path), {0, *wanted}  # The first sets the size.
    for number, time, whole in islice(_lazy_images(path, fps, reading), max(kept) + 1):
        if number not in kept:
            continue
        image = redact(whole(), number, cut=False)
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
    """The first `count` frames at full size, cropped and masked. Excluded ones are left out."""
    redact = Redactor(picture := _with_crop_found(path, picture), path)
    for number, time, image in islice(_lazy_images(path, fps, reading), count):
        if not picture.excludes(time):
            yield number, time, redact(image(), number)


def samples_of(path: Path, count: int) -> list[np.ndarray]:
    """About `count` frames at full size, from all over a source."""
    if not is_series(path):
        return sample_frames(path, count)
    series = ImageSeries(path)
    return list(map(series.image, range(0, len(series), max(1, len(series) // count))))


def _with_crop_found(path: Path, picture: Picture) -> Picture:
    if picture.crop != "auto":
        return picture
    crop = find_crop(samples_of(path, _FRAMES_TO_FIND_A_CROP), path)
    log.info("%s is cropped to %d %d %d %d.", path, *crop)
    return picture.model_copy(update={"crop": crop})


def _with_every_range_met(
    frames: Iterator[StoredFrame], picture: Picture, path: Path
) -> Iterator[StoredFrame]:
    """A mistyped range would otherwise leave in what was meant to be taken out."""
    last, kept = 0.0, 0
    for frame in frames:
        if frame.frame == 0 and any(stop and stop <= frame.time for _, stop in picture.exclude):
            raise StudyError(
                f"The picture of {path} starts at {frame.time:.2f} s, and an excluded range ends "
                "before that. Correct the range; or if it counts from the first picture, state "
                "times_from: first_picture."
            )
        last, kept = frame.time, kept + (not math.isnan(frame.brightness))
        yield frame
    if late := [start for start, _ in picture.exclude if start > last]:
        raise StudyError(
            f"{path} ends at {last:.2f} s, so nothing from {late[0]:g} s on can be excluded. "
            "Correct the range."
        )
    if not kept:
        raise StudyError(f"All of {path} is excluded. Take it out of the sheet instead.")


def _about_the_stream(path: Path, fps: float | None, picture: Picture) -> Iterator[str]:
    with open_video(path) as container:
        stream = moving_pictures(container)[0]
        if not fps and has_flag(container, "no_timestamps"):
            rate = header_length(path)[1]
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
    scaler, size, redact = VideoReformatter(), packer.size, Redactor(picture, path)

    def packed(frame: Frame) -> tuple[float, bytes]:
        if redact.is_needed or frame.picture.interlaced_frame:
            return packer.pack(resize(redact(frame.full_size(), frame.number), size))
        # Scaling before the change to RGB spares most of the work.
        small = scaler.reformat(frame.picture, size, size, "rgb24", interpolation="AREA", threads=1)
        return packer.pack(frame.orientation.apply(small.to_ndarray()))

    (promised, rate), count, time = estimate_length(path, fps), 0, 0.0
    try:
        for frame in video_frames(path, fps, packer.threads, warnings, reading):
            count, time = count + 1, frame.time
            if frame.number % every == 0:
                pixels = EXCLUDED if picture.excludes(time) else packed(frame)
                yield StoredFrame(frame.number, time, *pixels)
    except DamagedVideo:
        to_the_end = Picture(exclude=tuple(each for each in picture.exclude if each[1] is None))
        if not (count and to_the_end.excludes(time + 1 / rate)):
            raise
        warnings.append(f"the file is damaged from {time:.2f} s on, in its excluded part.")
        # The lost frames keep their rows, so that their labels still have a place.
        for lost in range(1, 1 + min(max(promised - count, 1), _MOST_LOST_FRAMES)):
            yield StoredFrame(count + lost - 1, time + lost / rate, *EXCLUDED)


def _decode_series(
    path: Path, fps: float | None, packer: Packer, picture: Picture, reading: Reading
) -> Decoded:
    series = ImageSeries(path, reading.bit_depth)
    redact = Redactor(picture, path)
    warnings = []
    times, assumed = _times_of(series, fps)
    if place := irregularity(series.names):
        warnings.append(
            f"the images in {path} are not evenly numbered ({place}). They are taken as "
            "consecutive frames."
        )
    if assumed and picture.exclude:
        raise StudyError(f"{path} is a folder of frames, so exclude needs its fps. Give that.")
    if not fps:
        named = "the images' names are taken as seconds. If they are not, give fps in the sheet."
        warnings.append(_ASSUMED.format(NOMINAL_FPS) if assumed else named)
    # This also settles the depth before the threads start.
    if series.white not in (None, 1, 2**16 - 1) and not reading.bit_depth:
        warnings.append(
            f"by the brightest pixel, {series.white} is taken as white in these images. If the "
            "camera has more bits, state its bit depth."
        )

    clipped = f"some pixels do not fit into {reading.bit_depth} bits, and are stored as white."

    def stored(number: int) -> StoredFrame:
        if picture.excludes(time := float(times[number])):
            return StoredFrame(number, time, *EXCLUDED)
        image = redact(series.image(number, 0 if redact.is_needed else packer.size), number)
        if series.has_clipped and clipped not in warnings:
            warnings.append(clipped)
        return StoredFrame(number, time, *packer.pack(resize(image, packer.size)))

    # The first frame that is kept sets the size, before the threads start.
    first = 1 + next((n for n, time in enumerate(times) if not picture.excludes(time)), 0)
    rest = map_ahead(stored, range(first, len(series)), packer.threads)
    info = StoreInfo(packer.size, fps or _mean_rate(times), assumed, warnings)
    return info, chain(map(stored, range(first)), rest)
