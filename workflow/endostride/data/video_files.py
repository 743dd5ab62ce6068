"""Reads a video file once from start to end, counting its frames as they come.

Seeking by time returns wrong frames without an error on MPEG-2 and at variable frame rates.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from endostride.config.base import NOMINAL_FPS
from endostride.data.images import require_size
from endostride.errors import StudyError

_HEADER_SLACK_SECONDS = 1.0
_LONGEST_GROUP_OF_PICTURES = 300
# Before 19, PyAV fails on a title that is not UTF-8 unless told this; 19 has no such option.
_ANY_TITLE: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


def upright(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    return np.rot90(image, round(frame.rotation / 90))


def full_size(frame: av.VideoFrame) -> np.ndarray:
    """uint8 RGB [H, W, 3]. Of an interlaced frame one field is kept: two are two moments."""
    image = frame.to_ndarray(format="rgb24")
    if frame.interlaced_frame:
        image = image[np.arange(len(image)) // 2 * 2]
    return upright(image, frame)


def sample_frames(path: Path, count: int) -> list[np.ndarray]:
    """From all over the video. Which frames exactly does not matter here, so it seeks."""
    frames, rate = header_length(path)
    if frames <= count * _LONGEST_GROUP_OF_PICTURES:
        step = max(1, frames // count)
        return [
            full_size(frame)
            for number, _, frame in video_frames(path, None, 1)
            if number % step == 0
        ]
    samples: list[np.ndarray] = []
    with _open(path) as container:
        for seconds in np.linspace(0, frames / rate, count + 2)[1:-1]:
            try:
                container.seek(int(seconds * av.time_base) + (container.start_time or 0))
                samples += map(full_size, islice(container.decode(video=0), 1))
            except av.FFmpegError:
                continue  # If the file is damaged, reading it through will say where.
    return samples


def _open(path: Path) -> av.container.InputContainer:
    try:
        # An absolute path, since FFmpeg takes a name such as "10:30.mp4" for a protocol.
        container = av.open(str(path.absolute()), "r", **_ANY_TITLE)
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


def header_length(path: Path) -> tuple[int, float]:
    """Frames and frames a second, from the header alone. It can be off by a few frames."""
    with _open(path) as container:
        stream = container.streams.video[0]
        require_size(stream.width, stream.height, str(path))
        rate = float(stream.average_rate or stream.guessed_rate or NOMINAL_FPS)
        seconds = _header_seconds(stream) or (container.duration or 0) / av.time_base
        return stream.frames or round(seconds * rate), rate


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


def video_frames(
    path: Path, fps: float | None, threads: int
) -> Iterator[tuple[int, float, av.VideoFrame]]:
    """Each frame with its number and its time in seconds."""
    count, elapsed, first_time = 0, 0.0, None
    _, rate = header_length(path)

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
