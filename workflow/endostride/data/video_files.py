"""Reads a video file once from start to end, counting its frames as they come.

Seeking by time returns wrong frames without an error on MPEG-2 and at variable frame rates.

A packet is one encoded frame, and a picture is one decoded frame. A `Reading` says where the clock
starts and which colour matrix to use. On a player's clock, the first picture may come after 0.
"""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from endostride.config.reading import Reading
from endostride.data.containers import (
    frame_rate,
    has_flag,
    header_length,
    is_cut_short,
    moving_pictures,
    open_video,
    promised_seconds,
)
from endostride.data.images import require_size
from endostride.data.orientation import Orientation, of_display_matrix
from endostride.errors import StudyError

LONGEST_GAP_SECONDS = 10
"""In a format whose clock may jump, a longer gap is such a jump. FFmpeg has the same rule."""
_HEADER_SLACK_SECONDS = 1.0
_NOTICEABLE_SECONDS = 0.1
_ROUNDING_SECONDS = 1e-6
_LONGEST_GROUP_OF_PICTURES = 300
_PACKETS_IN_A_DECODER = 40
_TRAILER_BYTES = 4096
"""This many bytes, and a tenth of the file, may follow the last packet without meaning damage."""
_LEAST_HD_WIDTH = 1280
_LEAST_HD_HEIGHT = 720
_UNSPECIFIED_MATRIX = 2
_MATRIX_NAMES = {1: "bt709", 5: "bt601", 6: "bt601", 9: "bt2020"}
"""By FFmpeg's codes, which are those of ITU-T H.273."""
_MATRIX_CODES = {name: code for code, name in _MATRIX_NAMES.items()}


class DamagedVideo(StudyError):
    """A video that cannot be read beyond its first `frames` frames, which end at `seconds`."""

    def __init__(self, path: Path, frames: int, seconds: float, reason: str) -> None:
        self.frames = frames
        self.seconds = seconds
        advice = "Replace it with a good copy"
        # Rounded down to tenths, and one tenth earlier, so that the exclusion covers the damage.
        good_seconds = max(math.floor(10 * seconds) - 1, 0) / 10
        if good_seconds:
            advice += (
                f", or keep what comes before with the exclusion {good_seconds:g}-end "
                "(the sheet's column exclude, or --exclude)"
            )
        super().__init__(
            f"{path} is damaged at frame {frames} ({seconds:.2f} s): {reason}. {advice}."
        )


class Frame(NamedTuple):
    """One decoded frame, still in the file's own pixel format and orientation."""

    number: int
    time: float
    """Seconds."""
    picture: av.VideoFrame
    orientation: Orientation

    @property
    def has_matrix(self) -> bool:
        """Tells whether its colours are turned into RGB by a matrix."""
        return self.picture.format.name.startswith(("yuv", "nv", "uyvy", "yuyv"))

    @property
    def matrix(self) -> str | None:
        """Returns the colour matrix that the picture is tagged with, or None without a tag."""
        code = self.picture.colorspace
        return None if code == _UNSPECIFIED_MATRIX else _MATRIX_NAMES.get(code, "other")

    @property
    def is_hd(self) -> bool:
        """Tells whether the picture is at least as wide or as high as 1280 x 720."""
        return self.picture.width >= _LEAST_HD_WIDTH or self.picture.height >= _LEAST_HD_HEIGHT

    def full_size(self) -> np.ndarray:
        """Returns the frame as upright uint8 RGB [H, W, 3].

        Of an interlaced frame only one field is kept, since the two show different moments.
        """
        image = self.picture.to_ndarray(format="rgb24")
        if self.picture.interlaced_frame:
            image = image[np.arange(len(image)) // 2 * 2]
        return self.orientation.apply(image)


class Clock:
    """Turns a file's time stamps, in the order of showing, into seconds that always increase."""

    def __init__(self, rate: float, may_jump: bool) -> None:
        """`may_jump` tells whether the file's format lets its time stamps start afresh."""
        self._period = 1 / rate
        self._may_jump = may_jump
        self._zero: float | None = None
        self._periods = 0
        self.elapsed = 0.0
        self.jumps: list[float] = []
        """The elapsed seconds at which the stamps jumped."""

    def tick(self, stamp: float | None) -> float:
        """Returns the next frame's seconds since the first, from its stamp if it has one."""
        if self._zero is None:
            self._zero = stamp or 0.0
            return 0.0
        self._periods += 1
        if stamp is None:
            self.elapsed += self._period
            return self.elapsed

        step = stamp - self._zero - self.elapsed
        if self._may_jump and not -_NOTICEABLE_SECONDS < step <= LONGEST_GAP_SECONDS:
            self.jumps.append(self.elapsed)
            self._zero = stamp - self.elapsed - self._period
            step = self._period
        if step > _ROUNDING_SECONDS:
            self.elapsed = stamp - self._zero
        else:
            # MPEG's stamps can run a frame ahead, and then repeat. A whole period would make all
            # that follow late.
            is_ahead = self.elapsed > (self._periods - 0.5) * self._period
            is_repeated = step > -_ROUNDING_SECONDS
            self.elapsed += self._period / 2 if is_ahead and is_repeated else self._period
        return self.elapsed


def _clock_of(stream: av.VideoStream) -> Clock:
    return Clock(frame_rate(stream), has_flag(stream.container, "ts_discont"))  # type: ignore[arg-type]


def _stamp(stream: av.VideoStream, pts: int | None, dts: int | None) -> float | None:
    """Returns a frame's time stamp in seconds, or None if the file gives it none."""
    # AVI keeps only the order of decoding, so the frames' own times are wrong around B-frames.
    ticks = dts if stream.container.format.name == "avi" else pts
    if ticks is None or not stream.time_base or has_flag(stream.container, "no_timestamps"):  # type: ignore[arg-type]
        return None
    return float(ticks * stream.time_base)


def _orientation(path: Path, picture: av.VideoFrame, before: Orientation) -> Orientation:
    """Returns the orientation that the picture is tagged with, or else the one `before` it.

    A tag holds until the next, since a codec's own stands on only some frames.
    """
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if not matrix:
        return before
    orientation = of_display_matrix(bytes(matrix))
    if orientation is None:
        raise StudyError(
            f"{path} is to be shown turned by {picture.rotation} degrees, and only right angles "
            "are read. Encode it again with ffmpeg, which applies the turn."
        )
    return orientation


class _Pass:
    """One pass over a file. After a failure, it tells where it failed and can be run again."""

    _stream: av.VideoStream
    _clock: Clock

    def __init__(self, path: Path, threads: int, on_players_clock: bool) -> None:
        self._path = path
        self._on_players_clock = on_players_clock
        self.threads = threads
        self.strict = True
        """Whether the decoder is to stop at any error."""
        self.with_last_packet = True
        """Whether the last packet is decoded."""

    def _damaged(self, reason: str) -> DamagedVideo:
        return DamagedVideo(self._path, self.count, self._start + self._clock.elapsed, reason)

    def _packets(self, container: av.container.InputContainer) -> Iterator[av.Packet]:
        """Yields the packets from the first key frame on, since those before cannot be shown."""
        packets = (packet for packet in container.demux(self._stream) if packet.size)
        previous = None  # Staying one behind shows which packet is the last.
        for packet in dropwhile(lambda packet: not packet.is_keyframe, packets):
            if previous:
                yield previous
            previous = packet
        if previous and self.with_last_packet:
            yield previous

    def _pictures(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        """Yields the decoded pictures, and raises if a threaded decoder loses the last ones."""
        sent: deque[int | None] = deque(maxlen=_PACKETS_IN_A_DECODER)
        shown: deque[int | None] = deque(maxlen=2 * _PACKETS_IN_A_DECODER)
        pending = 0
        for packet in chain(packets, [None]):  # None makes the decoder hand in what it still has.
            if packet and not packet.is_discard:
                sent.append(packet.pts)
                pending += 1
            for picture in self._stream.decode(packet):
                shown.append(picture.pts)
                pending -= 1
                yield picture
        # PyAV drops an error that comes while a decoder's threads hand in their last frames.
        if self.threads > 1 and pending > 0 and (None in sent or not set(sent) <= set(shown)):
            self.lost_last_frames = True
            raise self._damaged("its last frames are missing")

    def frames(self, warnings: list[str]) -> Iterator[Frame]:
        """Yields the frames from the first on, and adds to `warnings` what the user should know."""
        self.count = 0
        self._start = 0.0
        self.failed_early = False
        self.failed_late = False
        self.lost_last_frames = False
        with open_video(self._path) as container:
            self._prepare_stream(container, warnings)
            stream = self._stream
            packets = self._packets(container)
            orientation = Orientation()
            key_frames = 0
            try:
                for picture in self._pictures(packets):
                    if picture.is_corrupt:
                        raise av.InvalidDataError(0, "the picture is incomplete")
                    require_size(picture.width, picture.height, str(self._path))
                    stamp = _stamp(stream, picture.pts, picture.dts)
                    if self._on_players_clock and self.count == 0 and stamp is not None:
                        self._start = _seconds_before(picture, stream, container)
                    orientation = _orientation(self._path, picture, orientation)
                    if picture.key_frame:
                        key_frames += 1
                    time = self._start + self._clock.tick(stamp)
                    yield Frame(self.count, time, picture, orientation)
                    self.count += 1
            except av.FFmpegError as error:
                # H.264 flags what it paints over, so it can do without being strict.
                self.failed_early = key_frames < 2 and stream.codec_context.name == "h264"
                with suppress(av.FFmpegError):
                    self.failed_late = not any(islice(packets, _PACKETS_IN_A_DECODER, None))
                raise self._damaged(str(error.strerror)) from error
            if self.count == 0:
                raise self._damaged("it holds no frame that can be shown")
            warnings.extend(self._check_the_end(container))

    def _prepare_stream(self, container: av.container.InputContainer, warnings: list[str]) -> None:
        """Chooses the stream to read, and sets up its clock and its decoder."""
        streams = moving_pictures(container)
        stream = streams[0]
        self._stream = stream
        self._clock = _clock_of(stream)
        if len(streams) > 1:
            warnings.append(
                f"of several picture streams, stream {stream.index} is read, as FFmpeg would."
            )
        stream.thread_type = "AUTO"
        stream.thread_count = self.threads
        if self.strict:  # Otherwise some decoders paint over missing blocks and say nothing.
            stream.codec_context.options = {"err_detect": "explode"}

    def _check_the_end(self, container: av.container.InputContainer) -> Iterator[str]:
        """Yields the warnings for a file that was read through, and raises if it ended early."""
        elapsed = self._clock.elapsed
        promised = promised_seconds(self._stream)
        if not self.with_last_packet:
            yield "the recording stops within its last frame, which is left out."
        if self._clock.jumps:
            yield (
                f"the file's clock jumps {len(self._clock.jumps)} time(s), first at "
                f"{self._start + self._clock.jumps[0]:.2f} s. Time goes on without the jump, as "
                "in FFmpeg."
            )
        slack = _HEADER_SLACK_SECONDS + 2 * elapsed / self.count
        cut_short = is_cut_short(self._path, container.format.name)
        if cut_short:  # FFmpeg shortens what such a header promises, so times cannot tell.
            raise self._damaged("it ends there, but its header promises more")
        if not promised or promised - elapsed <= slack or has_flag(container, "ts_discont"):
            return
        # Some headers give every stream the length of the longest.
        size = self._path.stat().st_size
        last_second, last_byte = _end_of_packets(self._path)
        if last_second >= promised - slack:
            return
        if cut_short is None or size - last_byte > size / 10 + _TRAILER_BYTES:
            raise self._damaged(f"it ends there, but its header promises {promised:.2f} s")
        yield f"the file is whole, and {elapsed:.2f} s long, though its header says {promised:.2f}."


def _end_of_packets(path: Path) -> tuple[float, int]:
    """Returns the second and the byte that the readable packets of all streams reach."""
    last_second = 0.0
    last_byte = 0
    with open_video(path) as container, suppress(av.FFmpegError):
        for packet in container.demux():
            last_second = max(last_second, float((packet.pts or 0) * (packet.time_base or 0)))
            last_byte = max(last_byte, (packet.pos or 0) + packet.size)
        last_second -= (container.start_time or 0) / av.time_base
    return last_second, last_byte


def _seconds_before(
    first: av.VideoFrame, stream: av.VideoStream, container: av.container.InputContainer
) -> float:
    """Returns how long a player has run when it shows the `first` picture."""
    start = stream.start_time if container.format.name == "avi" else first.pts
    if start is None or not stream.time_base:
        return 0.0
    late = float(start * stream.time_base) - (container.start_time or 0) / av.time_base
    if has_flag(container, "ts_discont") and late > LONGEST_GAP_SECONDS:
        return 0.0
    # Sound codecs pad their start, so most files with sound are late by part of a frame.
    is_late = late + _ROUNDING_SECONDS >= min(1 / frame_rate(stream), _NOTICEABLE_SECONDS)
    return round(late, 6) if is_late else 0.0


def video_frames(
    path: Path,
    fps: float | None,
    threads: int,
    warnings: list[str] | None = None,
    reading: Reading | None = None,
) -> Iterator[Frame]:
    """Yields each frame, with the time and the colour matrix that `reading` gives it.

    `fps` replaces the file's times after the first. What the user should know is added to
    `warnings`.
    """
    reading = reading or Reading()
    attempt = _Pass(path, threads, on_players_clock=reading.times_from != "first_picture")
    if warnings is None:
        warnings = []
    start = 0.0
    for frame in _whole_file(attempt, warnings):
        matrix = reading.matrix_for(frame.matrix, frame.is_hd)
        # FFmpeg takes a picture without a tag as BT.601.
        if frame.has_matrix and matrix != (frame.matrix or "bt601"):
            frame.picture.colorspace = _MATRIX_CODES[matrix]
        if frame.number == 0:
            start = frame.time
        yield frame._replace(time=start + frame.number / fps) if fps else frame


def first_frame(path: Path) -> Frame:
    """Returns the first frame with the file's own tags, at its time on a player's clock."""
    attempt = _Pass(path, threads=1, on_players_clock=True)
    return next(_whole_file(attempt, warnings=[]))


def _whole_file(attempt: _Pass, warnings: list[str]) -> Iterator[Frame]:
    """Yields each frame once, however many passes that takes.

    A lossless cut may begin with references to frames that are gone, and a recording may stop
    within a frame. Neither is damage, so the file is then read once more, and allows for that.
    """
    given = 0
    while True:
        try:
            for frame in islice(attempt.frames(warnings), given, None):
                given += 1
                yield frame
            return
        except DamagedVideo:
            if attempt.lost_last_frames:
                attempt.threads = 1
            elif attempt.failed_early and attempt.strict:
                attempt.strict = False
                attempt.with_last_packet = True
            elif attempt.failed_late and attempt.with_last_packet:
                attempt.with_last_packet = False
            else:
                raise


def packet_times(path: Path) -> np.ndarray:
    """Returns [N] seconds since the first picture, without decoding.

    There is one for every frame, and there may be a few more.
    """
    with open_video(path) as container:
        stream = moving_pictures(container)[0]
        packets = (packet for packet in container.demux(stream) if packet.size)
        stamps = [_stamp(stream, packet.pts, packet.dts) for packet in packets]
        clock = _clock_of(stream)
    if None in stamps:
        return np.array([clock.tick(None) for _ in stamps])
    # Packets come in the order of decoding, and between two jumps are sorted into that of showing.
    seconds = np.array(stamps)
    jumps = np.flatnonzero(np.abs(np.diff(seconds)) > _HEADER_SLACK_SECONDS) + 1
    stretches = np.split(seconds, jumps)
    return np.array([clock.tick(stamp) for stretch in stretches for stamp in sorted(stretch)])


def sample_frames(path: Path, count: int) -> list[np.ndarray]:
    """Returns about `count` frames from all over the video, as uint8 RGB [H, W, 3].

    Which frames exactly does not matter here, so in a long video it seeks.
    """
    frames, rate = header_length(path)
    samples: list[np.ndarray] = []
    # If the file is damaged, reading it through will say where.
    with suppress(DamagedVideo):
        if frames <= count * _LONGEST_GROUP_OF_PICTURES:
            step = max(1, frames // count)
            for frame in islice(video_frames(path, fps=None, threads=1), 0, None, step):
                samples.append(frame.full_size())
        else:
            first = next(video_frames(path, fps=None, threads=1))
            samples.append(first.full_size())
            moments = np.linspace(0, frames / rate, count + 1)[1:-1]
            samples += _images_near(path, moments, first)
    return samples


def _images_near(path: Path, moments: np.ndarray, first: Frame) -> list[np.ndarray]:
    """Returns the frame that seeking finds for each of `moments`, turned as `first` is."""
    images = []
    with open_video(path) as container:
        stream = moving_pictures(container)[0]
        for seconds in moments:
            with suppress(av.FFmpegError):
                container.seek(int(seconds * av.time_base) + (container.start_time or 0))
                picture = next(container.decode(stream), None)
                if picture is not None:
                    images.append(first._replace(picture=picture).full_size())
    return images
