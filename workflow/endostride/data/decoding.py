"""Turns a video file or a folder of images into frames for the store."""

import logging
import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from endostride.config.base import NOMINAL_FPS
from endostride.config.picture import Picture
from endostride.data.folders import image_names, in_frame_order, irregularity
from endostride.data.images import Packer, decode_image, resize
from endostride.data.prefetch import map_ahead
from endostride.data.redaction import find_crop, visible_part
from endostride.data.video_files import (
    full_size,
    header_length,
    sample_frames,
    upright,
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


def estimate_length(path: Path, fps: float | None) -> tuple[int, float]:
    """Frames and frames a second, without decoding."""
    frames, rate = (len(image_names(path)), NOMINAL_FPS) if path.is_dir() else header_length(path)
    return frames, fps or rate


def decode_source(
    path: Path, fps: float | None, packer: Packer, picture: Picture = WHOLE, every: int = 1
) -> Decoded:
    """`fps`, if given, replaces the times in the source. A video keeps one frame in `every`."""
    picture = _with_crop_found(path, picture)
    if path.is_dir():
        info, frames = _decode_folder(path, fps, packer, picture)
    else:
        info = StoreInfo(packer.size, estimate_length(path, fps)[1] / every)
        frames = _decode_video(path, fps, packer, picture, every)
    return info, _with_every_range_met(frames, picture, path)


def source_images(
    path: Path, fps: float | None, wanted: Collection[int], picture: Picture = WHOLE
) -> Iterator[SourceImage]:
    """The `wanted` frames that exist, in order and at full size."""
    picture = _with_crop_found(path, picture)
    images: Iterable[SourceImage]
    if path.is_dir():
        names = enumerate(_frame_names(path))
        images = (
            (n, n / (fps or NOMINAL_FPS), _read(path / name)) for n, name in names if n in wanted
        )
    else:
        images = (
            (n, time, full_size(f)) for n, time, f in video_frames(path, fps, 1) if n in wanted
        )
    for number, time, image in images:
        if picture.excludes(time):
            raise StudyError(
                f"Frame {number} of {path} has a box but is excluded. Remove one or the other."
            )
        yield number, time, visible_part(image, picture, path, cut=False)


def _read(file: Path) -> np.ndarray:
    return decode_image(file.read_bytes(), str(file))


def _frame_names(folder: Path) -> list[str]:
    if not (names := in_frame_order(image_names(folder))):
        raise StudyError(f"{folder} holds no images. Give the folder that has the frames in it.")
    return names


def _with_crop_found(path: Path, picture: Picture) -> Picture:
    if picture.crop != "auto":
        return picture
    if path.is_dir():
        names = _frame_names(path)
        samples = [
            _read(path / name) for name in names[:: max(1, len(names) // _FRAMES_TO_FIND_A_CROP)]
        ]
    else:
        samples = sample_frames(path, _FRAMES_TO_FIND_A_CROP)
    crop = find_crop(samples, path)
    log.info("%s is cropped to %d %d %d %d.", path, *crop)
    return picture.model_copy(update={"crop": crop})


def _with_every_range_met(
    frames: Iterator[StoredFrame], picture: Picture, path: Path
) -> Iterator[StoredFrame]:
    """A mistyped range would otherwise leave in what was meant to be taken out."""
    last, kept = 0.0, 0
    for frame in frames:
        last, kept = frame.time, kept + (not math.isnan(frame.brightness))
        yield frame
    if late := [start for start, _ in picture.exclude if start > last]:
        raise StudyError(
            f"{path} ends at {last:.2f} s, so nothing from {late[0]:g} s on can be excluded. "
            "Correct the range."
        )
    if not kept:
        raise StudyError(f"All of {path} is excluded. Take it out of the sheet instead.")


def _decode_video(
    path: Path, fps: float | None, packer: Packer, picture: Picture, every: int
) -> Iterator[StoredFrame]:
    scaler, size = VideoReformatter(), packer.size

    def packed(frame: av.VideoFrame) -> tuple[float, bytes]:
        if picture.crop or picture.mask or frame.interlaced_frame:
            return packer.pack(resize(visible_part(full_size(frame), picture, path), size))
        # Scaling before the change to RGB spares most of the work.
        small = scaler.reformat(frame, size, size, "rgb24", interpolation="AREA", threads=1)
        return packer.pack(upright(small.to_ndarray(), frame))

    for number, time, frame in video_frames(path, fps, packer.threads):
        if number % every == 0:
            yield StoredFrame(
                number, time, *(EXCLUDED if picture.excludes(time) else packed(frame))
            )


def _decode_folder(folder: Path, fps: float | None, packer: Packer, picture: Picture) -> Decoded:
    names, rate, warnings = _frame_names(folder), fps or NOMINAL_FPS, []
    if place := irregularity(names):
        warnings.append(
            f"the images in {folder} are not evenly numbered ({place}). They are taken as "
            "consecutive frames, and labels count them from 0 in that order."
        )
    if fps is None:
        if picture.exclude:
            raise StudyError(
                f"{folder} is a folder of frames, so exclude needs its fps. Give that."
            )
        warnings.append(f"{NOMINAL_FPS:g} frames a second are assumed. Give fps in the sheet.")

    def stored(number: int) -> StoredFrame:
        file, time = folder / names[number], number / rate
        if picture.excludes(time):
            return StoredFrame(number, time, *EXCLUDED)
        if picture.crop or picture.mask:
            return StoredFrame(
                number,
                time,
                *packer.pack(resize(visible_part(_read(file), picture, file), packer.size)),
            )
        return StoredFrame(number, time, *packer.pack_file(file.read_bytes(), str(file)))

    frames = map_ahead(stored, range(len(names)), packer.threads)
    return StoreInfo(packer.size, rate, fps is None, tuple(warnings)), frames
