"""Opens a video file, and reads what its header says.

The container is the file's format, such as MP4 or AVI, which holds the encoded streams.
"""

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
_HEAD_BYTES = 4096
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
"""The id of the part of an ASF header that has the file's size."""
_ASF_SIZE_OFFSET = 40
_ASF_SIZE_BYTES = 8
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
"""The id of the element that holds all of a Matroska file's content."""
_MATROSKA_MOST_SIZE_BYTES = 8
_CHUNK_HEADER_BYTES = 8
_LONG_CHUNK_HEADER_BYTES = 16


def open_video(path: Path) -> av.container.InputContainer:
    """Returns the opened file, and raises unless it has a video stream that can be read."""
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
    """Returns the video streams without cover art. The first is the one that `ffmpeg` takes."""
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
    """Tells whether FFmpeg gives the container's format this flag.

    "no_timestamps" marks a bare stream without a clock, and "ts_discont" a clock that may jump.
    """
    return bool(Flags(container.format.flags) & Flags[name])


def frame_rate(stream: av.VideoStream) -> float:
    """Returns the first plausible rate that the headers give, or else the nominal frame rate."""
    codec_rate = None
    # A stream without a container has a made-up mean rate, and its own in its codec's header.
    if has_flag(stream.container, "no_timestamps"):  # type: ignore[arg-type]
        codec_rate = stream.codec_context.framerate
    for rate in (codec_rate, stream.average_rate, stream.guessed_rate):
        if rate and rate <= MOST_FPS:
            return float(rate)
    return float(NOMINAL_FPS)


def promised_seconds(stream: av.VideoStream) -> float | None:
    """Returns the stream's length in seconds according to its header, if that says."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    try:  # Matroska tells when the stream ends.
        hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return None
    end = hours * 3600 + minutes * 60 + seconds
    start = float((stream.start_time or 0) * (stream.time_base or 0))
    return end - start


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
                    if packet.size:
                        frames += 1
        return frames, frame_rate(stream)


def is_cut_short(path: Path, kind: str) -> bool | None:
    """Tells whether the file has fewer bytes than it says. Returns None if it does not say.

    `kind` is FFmpeg's name for the container's format.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if kind == "avi" or kind.startswith("mov"):
            return _end_of_chunks(file, size, riff=kind == "avi") > size
    stated_size = None
    if kind == "asf":
        stated_size = _asf_size(head)
    elif kind.startswith("matroska"):
        stated_size = _matroska_size(head)
    return None if stated_size is None else stated_size > size


def _asf_size(head: bytes) -> int | None:
    """Returns the size in bytes that the start of an ASF file states, if it does."""
    properties = head.find(_ASF_FILE_PROPERTIES)
    start = properties + _ASF_SIZE_OFFSET
    if properties <= 0 or start + _ASF_SIZE_BYTES > len(head):
        return None
    return int.from_bytes(head[start : start + _ASF_SIZE_BYTES], "little")


def _matroska_size(head: bytes) -> int | None:
    """Returns the size in bytes that the start of a Matroska file states, if it does."""
    segment = head.find(_MATROSKA_SEGMENT)
    start = segment + len(_MATROSKA_SEGMENT)
    if segment <= 0 or start + _MATROSKA_MOST_SIZE_BYTES > len(head):
        return None
    # The segment's size follows its id. The first set bit tells how many bytes the number has,
    # each of those gives 7 bits, and a number with all of them set means "unknown".
    length = 9 - head[start].bit_length()
    all_bits = (1 << 7 * length) - 1
    segment_size = int.from_bytes(head[start : start + length]) & all_bits
    return None if segment_size == all_bits else start + length + segment_size


def _end_of_chunks(file: BinaryIO, size: int, riff: bool) -> int:
    """Returns where the outermost chunks of an AVI (`riff`) or MP4 file claim to end."""
    end = 0
    while end + _LONG_CHUNK_HEADER_BYTES <= size:
        file.seek(end)
        header = file.read(_LONG_CHUNK_HEADER_BYTES)
        if riff:
            name, content_length = struct.unpack_from("<4sI", header)
            length = _CHUNK_HEADER_BYTES + content_length if name == b"RIFF" else 0
        else:
            short_length, long_length = struct.unpack(">I4xQ", header)
            length = long_length if short_length == 1 else short_length
        if length < _CHUNK_HEADER_BYTES:  # Padding, or a last box that runs to the end.
            break
        end += length
    return end
