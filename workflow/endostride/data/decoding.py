"""Turns a video file or a folder of images into frames for the store.

A video is decoded once from start to end, and its frames are counted as they come: seeking by
time returns wrong frames without an error on MPEG-2 and at variable frame rates.
"""

from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from endostride.config.base import NOMINAL_FPS
from endostride.data.folders import image_names, in_frame_order, irregularity
from endostride.data.images import Packer, decode_image
from endostride.data.prefetch import map_ahead
from endostride.errors import StudyError
from endostride.formats.frames import StoredFrame, StoreInfo

Decoded = tuple[StoreInfo, Iterator[StoredFrame]]
SourceImage = tuple[int, float, np.ndarray]
"""A frame's number, its time in seconds and its uint8 RGB pixels [H, W, 3]."""
_HEADER_SLACK_SECONDS = 1.0


def decode_source(path: Path, fps: float | None, packer: Packer, every: int = 1) -> Decoded:
    """`fps`, if given, replaces the times in the source. A video keeps one frame in `every`."""
    if path.is_dir():
        return _decode_folder(path, fps, packer)
    _, rate = estimate_length(path, fps)
    scaler = VideoReformatter()

    def stored(number: int, time: float, frame: av.VideoFrame) -> StoredFrame:
        image = scaler.reformat(
            frame, packer.size, packer.size, "rgb24", interpolation="AREA", threads=1
        )
        return StoredFrame(number, time, *packer.pack(_upright(image.to_ndarray(), frame)))

    frames = (
        stored(*each) for each in _video_frames(path, fps, packer.threads) if each[0] % every == 0
    )
    return StoreInfo(packer.size, rate / every), frames


def source_images(path: Path, fps: float | None, wanted: Collection[int]) -> Iterator[SourceImage]:
    """The `wanted` frames that exist, in order and at full size."""
    if not path.is_dir():
        for number, time, frame in _video_frames(path, fps, 1):
            if number in wanted:
                yield number, time, _upright(frame.to_ndarray(format="rgb24"), frame)
        return
    for number, name in enumerate(in_frame_order(image_names(path))):
        if number in wanted:
            image = decode_image((path / name).read_bytes(), str(path / name))
            yield number, number / (fps or NOMINAL_FPS), image


def _upright(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    return np.rot90(image, round(frame.rotation / 90))


def _decode_folder(folder: Path, fps: float | None, packer: Packer) -> Decoded:
    names = in_frame_order(image_names(folder))
    if not names:
        raise StudyError(f"{folder} holds no images. Give the folder that has the frames in it.")
    warnings = []
    if place := irregularity(names):
        warnings.append(
            f"the images in {folder} are not evenly numbered ({place}). They are taken as "
            "consecutive frames, and labels count them from 0 in that order."
        )
    if fps is None:
        warnings.append(f"{NOMINAL_FPS:g} frames a second are assumed. Give fps in the sheet.")
    rate = fps or NOMINAL_FPS

    def pack(name: str) -> tuple[float, bytes]:
        return packer.pack_file((folder / name).read_bytes(), str(folder / name))

    packed = map_ahead(pack, names, packer.threads)
    frames = (StoredFrame(number, number / rate, *frame) for number, frame in enumerate(packed))
    return StoreInfo(packer.size, rate, fps is None, tuple(warnings)), frames


def _open(path: Path) -> av.container.InputContainer:
    try:
        # An absolute path, since FFmpeg takes a name such as "10:30.mp4" for a protocol.
        container = av.open(str(path.absolute()), metadata_errors="replace")
    except av.FFmpegError as error:
        raise StudyError(
            f"{path} cannot be opened as a video ({error.strerror}). "
            "Replace it with a good copy, or take it out of the sheet."
        ) from error
    if not container.streams.video:
        container.close()
        raise StudyError(f"{path} has no video track. Take it out of the sheet.")
    return container


def _header_seconds(stream: av.VideoStream) -> float | None:
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if written := stream.metadata.get("DURATION"):  # Matroska
        hours, minutes, seconds = map(float, written.split(":"))
        return hours * 3600 + minutes * 60 + seconds - stream.container.start_time / av.time_base  # type: ignore[attr-defined]
    return None


def estimate_length(path: Path, fps: float | None) -> tuple[int, float]:
    """Frames and frames a second, from the header alone. It can be off by a few frames."""
    if path.is_dir():
        return len(image_names(path)), fps or NOMINAL_FPS
    with _open(path) as container:
        stream = container.streams.video[0]
        rate = float(stream.average_rate or stream.guessed_rate or NOMINAL_FPS)
        seconds = _header_seconds(stream) or (container.duration or 0) / av.time_base
        return stream.frames or round(seconds * rate), fps or rate


def _timed_frames(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[tuple[av.VideoFrame, float | None]]:
    if container.format.name != "avi":
        yield from ((frame, frame.time) for frame in container.decode(stream))
        return
    # AVI keeps only the order of decoding, so the frames' own times are wrong around B-frames.
    times: deque[float] = deque()
    for packet in container.demux(stream):
        if packet.size and packet.dts is not None and packet.time_base:
            times.append(float(packet.dts * packet.time_base))
        for frame in stream.decode(packet):
            yield frame, times.popleft() if times else None


def _video_frames(
    path: Path, fps: float | None, threads: int
) -> Iterator[tuple[int, float, av.VideoFrame]]:
    """Each frame with its number and its time in seconds."""
    count, elapsed, first_time = 0, 0.0, None
    _, rate = estimate_length(path, None)

    def damaged(reason: str) -> StudyError:
        return StudyError(
            f"{path} is damaged at frame {count} ({elapsed:.2f} s): {reason}. "
            "Replace it with a good copy, or cut the bad part off."
        )

    with _open(path) as container:
        stream = container.streams.video[0]
        stream.thread_type, stream.thread_count = "AUTO", threads
        # Otherwise the decoder paints over missing blocks and says nothing.
        stream.codec_context.options = {"err_detect": "explode"}
        try:
            for frame, time in _timed_frames(container, stream):
                if frame.is_corrupt:
                    raise damaged("the picture is incomplete")
                first_time = (time or 0.0) if first_time is None else first_time
                if time is not None and time - first_time > elapsed:
                    elapsed = time - first_time
                elif count:
                    elapsed += 1 / rate
                yield count, count / fps if fps else elapsed, frame
                count += 1
        except av.FFmpegError as error:
            raise damaged(str(error.strerror)) from error
        if not count:
            raise damaged("it holds no frames")
        promised = _header_seconds(stream)
        if promised and promised - elapsed > _HEADER_SLACK_SECONDS + 2 * elapsed / count:
            raise damaged(f"it ends there, but its header promises {promised:.2f} s")
