"""Opens a video file, and reads what its header says."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.format import Flags
from av.stream import Disposition

from endostride.config.base import MOST_FPS, NOMINAL_FPS
from endostride.data.folders import refuse_dicom
from endostride.data.images import require_size
from endostride.errors import StudyError

# Before 19, PyAV fails on a title that is not UTF-8 unless told this; 19 has no such option.
_ANY_TITLE: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
_DEFAULT_STREAMS_PIXELS = 5_000_000
"""What FFmpeg adds to the size of a stream that is marked as the default one."""


def open_video(path: Path) -> av.container.InputContainer:
    refuse_dicom(path)
    try:
        # An absolute path, since FFmpeg takes a name such as "10:30.mp4" for a protocol.
        container = av.open(str(path.absolute()), "r", **_ANY_TITLE)
    except av.FFmpegError as error:
        raise StudyError(
            f"{path} cannot be opened as a video ({error.strerror}). "
            "Replace it with a good copy, or take it out of the sheet."
        ) from error
    if not moving_pictures(container):
        container.close()
        raise StudyError(f"{path} has no video track that can be read. Take it out of the sheet.")
    return container


def moving_pictures(container: av.container.InputContainer) -> list[av.VideoStream]:
    """Without cover art. The first is the one that FFmpeg's command takes."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & Disposition.attached_pic
    ]

    def weight(stream: av.VideoStream) -> int:
        is_default = bool(stream.disposition & Disposition.default)
        return stream.width * stream.height + is_default * _DEFAULT_STREAMS_PIXELS

    # A stream of one picture is a thumbnail, however large.
    return sorted(streams, key=lambda stream: (stream.frames == 1, -weight(stream)))


def has_flag(container: av.container.InputContainer, name: str) -> bool:
    return bool(Flags(container.format.flags) & Flags[name])


def frame_rate(stream: av.VideoStream) -> float:
    """A stream without a container has a made-up mean rate, and its own in its codec's header."""
    own = stream.codec_context.framerate if has_flag(stream.container, "no_timestamps") else None  # type: ignore[arg-type]
    rates = (own, stream.average_rate, stream.guessed_rate)
    return float(next((rate for rate in rates if rate and rate <= MOST_FPS), NOMINAL_FPS))


def promised_seconds(stream: av.VideoStream) -> float | None:
    """How long the header says that the stream is."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    try:  # Matroska tells when the stream ends.
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return None
    return (
        hours * 3600
        + minutes * 60
        + seconds
        - float((stream.start_time or 0) * (stream.time_base or 0))
    )


def header_length(path: Path) -> tuple[int, float]:
    """Returns frames and frames a second, without decoding. A header can be off."""
    with open_video(path) as container:
        stream = moving_pictures(container)[0]
        require_size(stream.width, stream.height, str(path))
        seconds = promised_seconds(stream) or (container.duration or 0) / av.time_base
        frames = stream.frames or round(seconds * frame_rate(stream))
        if not frames:  # A bare stream, a still image, or a recording that was never closed.
            with suppress(av.FFmpegError):  # Decoding it says where it is damaged.
                for packet in container.demux(stream):
                    frames += bool(packet.size)
        return frames, frame_rate(stream)


def is_cut_short(path: Path, kind: str) -> bool | None:
    """Whether the file has fewer bytes than it says that it has. None if its kind does not say."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(4096)
        if kind == "avi" or kind.startswith("mov"):
            return _end_of_chunks(file, size, riff=kind == "avi") > size
    if kind == "asf" and (at := head.find(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"))) > 0:
        return int.from_bytes(head[at + 40 : at + 48], "little") > size
    if kind.startswith("matroska") and (at := head.find(bytes.fromhex("18538067")) + 4) > 4:
        length = 9 - head[at].bit_length()
        unknown = (1 << 7 * length) - 1
        stated = int.from_bytes(head[at : at + length]) & unknown
        return None if stated == unknown else at + length + stated > size
    return None


def _end_of_chunks(file: BinaryIO, size: int, riff: bool) -> int:
    at = 0
    while at + 16 <= size:
        file.seek(at)
        head = file.read(16)
        if riff:
            length = 8 + struct.unpack("<I", head[4:8])[0] if head.startswith(b"RIFF") else 0
        else:
            short, long = struct.unpack(">I4xQ", head)
            length = long if short == 1 else short
        if length < 8:  # Padding, or a last box that runs to the end.
            break
        at += length
    return at
