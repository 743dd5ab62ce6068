"""Reads a video file once from start to end, counting its frames as they come.

Seeking by time returns wrong frames without an error on MPEG-2 and at variable frame rates.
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
_NOTICEABLE_SECONDS, _ROUNDING_SECONDS = 0.1, 1e-6
_LONGEST_GROUP_OF_PICTURES = 300
_PACKETS_IN_A_DECODER = 40
_LEAST_HD_LINES, _UNSPECIFIED_COLOURS = 720, 2


class DamagedVideo(StudyError):
    def __init__(self, path: Path, frames: int, seconds: float, reason: str) -> None:
        self.frames, self.seconds = frames, seconds
        good = max(math.floor(10 * seconds) - 1, 0) / 10
        keep = f", or keep what comes before with the exclusion {good:g}-end (the sheet's column "
        super().__init__(
            f"{path} is damaged at frame {frames} ({seconds:.2f} s): {reason}. Replace it with a "
            f"good copy{f'{keep}exclude, or --exclude)' if good else ''}."
        )


class Frame(NamedTuple):
    number: int
    time: float
    """Seconds since the first picture."""
    picture: av.VideoFrame
    orientation: Orientation

    def full_size(self) -> np.ndarray:
        """uint8 RGB [H, W, 3]. Of an interlaced frame one field is kept: two are two moments."""
        image = self.picture.to_ndarray(format="rgb24")
        if self.picture.interlaced_frame:
            image = image[np.arange(len(image)) // 2 * 2]
        return self.orientation.apply(image)


class Clock:
    """From a file's time stamps, in the order of showing, to seconds that always increase."""

    def __init__(self, rate: float, may_jump: bool) -> None:
        self._period, self._may_jump = 1 / rate, may_jump
        self._zero: float | None = None
        self.elapsed, self.jumps, self._periods = 0.0, list[float](), 0

    def tick(self, stamp: float | None) -> float:
        if self._zero is None:
            self._zero = stamp or 0.0
            return 0.0
        step = 0.0 if stamp is None else stamp - self._zero - self.elapsed
        if (
            stamp is not None
            and self._may_jump
            and not -_NOTICEABLE_SECONDS < step <= LONGEST_GAP_SECONDS
        ):
            self.jumps.append(self.elapsed)
            self._zero = stamp - self.elapsed - self._period
            step = self._period
        self._periods += 1
        if stamp is not None and step > _ROUNDING_SECONDS:
            self.elapsed = stamp - self._zero
        else:
            # MPEG's stamps can run a frame ahead, and then repeat. A whole period would make all
            # that follow late.
            is_ahead = self.elapsed > (self._periods - 0.5) * self._period
            is_repeated = stamp is not None and step > -_ROUNDING_SECONDS
            self.elapsed += self._period / (2 if is_ahead and is_repeated else 1)
        return self.elapsed


def _clock_of(stream: av.VideoStream) -> Clock:
    return Clock(frame_rate(stream), has_flag(stream.container, "ts_discont"))  # type: ignore[arg-type]


def _stamp(stream: av.VideoStream, pts: int | None, dts: int | None) -> float | None:
    # AVI keeps only the order of decoding, so the frames' own times are wrong around B-frames.
    ticks = dts if stream.container.format.name == "avi" else pts
    if ticks is None or not stream.time_base or has_flag(stream.container, "no_timestamps"):  # type: ignore[arg-type]
        return None
    return float(ticks * stream.time_base)


def _orientation(path: Path, picture: av.VideoFrame, before: Orientation) -> Orientation:
    """A tag holds until the next, since a codec's own stands on only some frames."""
    if not (matrix := picture.side_data.get("DISPLAYMATRIX")):
        return before
    if (found := of_display_matrix(bytes(matrix))) is None:
        raise StudyError(
            f"{path} is to be shown turned by {picture.rotation} degrees, and only right angles "
            "are read. Encode it again with ffmpeg, which applies the turn."
        )
    return found


class _Reading:
    """One pass over a file."""

    def __init__(self, path: Path, threads: int, strict: bool, with_last: bool) -> None:
        self._path, self.threads, self.strict, self.with_last = path, threads, strict, with_last
        self.count, self.failed_early, self.failed_late, self.in_doubt = 0, False, False, False

    def _damaged(self, reason: str) -> DamagedVideo:
        return DamagedVideo(self._path, self.count, self._clock.elapsed, reason)

    def _packets(self, container: av.container.InputContainer) -> Iterator[av.Packet]:
        """From the first key frame on, since what comes before it cannot be shown."""
        packets = (packet for packet in container.demux(self._stream) if packet.size)
        held = None
        for packet in dropwhile(lambda packet: not packet.is_keyframe, packets):
            yield from [held] if held else ()
            held = packet
        yield from [held] if held and self.with_last else ()

    def _pictures(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        sent, shown = (deque[int | None](maxlen=n * _PACKETS_IN_A_DECODER) for n in (1, 2))
        owed = 0
        for packet in chain(packets, [None]):
            if packet and not packet.is_discard:
                sent.append(packet.pts)
                owed += 1
            for picture in self._stream.decode(packet):
                shown.append(picture.pts)
                owed -= 1
                yield picture
        # PyAV drops an error that comes while a decoder's threads hand in their last frames.
        if self.threads > 1 and owed > 0 and (None in sent or not set(sent) <= set(shown)):
            self.in_doubt = True
            raise self._damaged("its last frames are missing")

    def frames(self, warnings: list[str]) -> Iterator[Frame]:
        with open_video(self._path) as container:
            self._stream = stream = moving_pictures(container)[0]
            self._clock = _clock_of(stream)
            stream.thread_type, stream.thread_count = "AUTO", self.threads
            if self.strict:  # Otherwise some decoders paint over missing blocks and say nothing.
                stream.codec_context.options = {"err_detect": "explode"}
            packets, orientation, keys = self._packets(container), Orientation(), 0
            try:
                for picture in self._pictures(packets):
                    if picture.is_corrupt:
                        raise av.InvalidDataError(0, "the picture is incomplete")
                    require_size(picture.width, picture.height, str(self._path))
                    stamp = _stamp(stream, picture.pts, picture.dts)
                    if not self.count:
                        warnings += _about_the_start(container, picture, stamp)
                    orientation, keys = (
                        _orientation(self._path, picture, orientation),
                        keys + picture.key_frame,
                    )
                    yield Frame(self.count, self._clock.tick(stamp), picture, orientation)
                    self.count += 1
            except av.FFmpegError as error:
                # H.264 flags what it paints over, so it can do without being strict.
                self.failed_early = keys < 2 and stream.codec_context.name == "h264"
                with suppress(av.FFmpegError):
                    self.failed_late = not any(islice(packets, _PACKETS_IN_A_DECODER, None))
                raise self._damaged(str(error.strerror)) from error
            if not self.count:
                raise self._damaged("it holds no frame that can be shown")
            warnings += self._about_the_end(container)

    def _about_the_end(self, container: av.container.InputContainer) -> Iterator[str]:
        elapsed, promised = self._clock.elapsed, promised_seconds(self._stream)
        if not self.with_last:
            yield "the recording stops within its last frame, which is left out."
        if self._clock.jumps:
            yield (
                f"the file's clock jumps {len(self._clock.jumps)} time(s), first at "
                f"{self._clock.jumps[0]:.2f} s. Time goes on without the jump, as in FFmpeg."
            )
        slack = _HEADER_SLACK_SECONDS + 2 * elapsed / self.count
        cut_short = is_cut_short(self._path, container.format.name)
        if cut_short:  # FFmpeg shortens what such a header promises, so times cannot tell.
            raise self._damaged("it ends there, but its header promises more")
        if not promised or promised - elapsed <= slack or has_flag(container, "ts_discont"):
            return
        # Some headers give every stream the length of the longest.
        size, read_to, latest = self._path.stat().st_size, 0, 0.0
        with open_video(self._path) as again, suppress(av.FFmpegError):
            for packet in again.demux():
                latest = max(latest, float((packet.pts or 0) * (packet.time_base or 0)))
                read_to = max(read_to, (packet.pos or 0) + packet.size)
            latest -= (again.start_time or 0) / av.time_base
        if latest >= promised - slack:
            return
        if cut_short is None or size - read_to > size / 10 + 4096:
            raise self._damaged(f"it ends there, but its header promises {promised:.2f} s")
        yield f"the file is whole, and {elapsed:.2f} s long, though its header says {promised:.2f}."


def _about_the_start(
    container: av.container.InputContainer, picture: av.VideoFrame, stamp: float | None
) -> Iterator[str]:
    stream, *others = moving_pictures(container)
    start = stream.start_time if container.format.name == "avi" else picture.pts
    if stamp is not None and start is not None and stream.time_base:
        late = float(start * stream.time_base) - (container.start_time or 0) / av.time_base
        if late > _NOTICEABLE_SECONDS:
            yield (
                f"the first picture is at {late:.2f} s on the file's own clock, and times here "
                "count from that picture. Subtract this from times that were read off a player."
            )
    if others:
        yield f"of several picture streams, stream {stream.index} is read, as FFmpeg would."
    is_yuv = picture.format.name.startswith(("yuv", "nv"))
    if is_yuv and picture.colorspace == _UNSPECIFIED_COLOURS and picture.height >= _LEAST_HD_LINES:
        yield (
            "this HD video does not name its colour matrix. It is read as BT.601, as FFmpeg does; "
            "most players take BT.709, so reds differ a little from theirs and from other videos'."
        )


def video_frames(
    path: Path, fps: float | None, threads: int, warnings: list[str] | None = None
) -> Iterator[Frame]:
    """`fps` replaces the file's times. What the user should know is added to `warnings`.

    A lossless cut may begin with references to frames that are gone, and a recording may stop
    within a frame. Neither is damage, so the file is then read once more, and allows for that.
    """
    reading, given = _Reading(path, threads, True, True), 0
    told = [] if warnings is None else warnings
    while True:
        try:
            for frame in islice(reading.frames(told), given, None):
                given += 1
                yield frame._replace(time=frame.number / fps) if fps else frame
            return
        except DamagedVideo:
            if reading.in_doubt:
                reading = _Reading(path, 1, reading.strict, reading.with_last)
            elif reading.failed_early and reading.strict:
                reading = _Reading(path, reading.threads, False, True)
            elif reading.failed_late and reading.with_last:
                reading = _Reading(path, reading.threads, reading.strict, False)
            else:
                raise


def packet_times(path: Path) -> np.ndarray:
    """[N] seconds, without decoding. There is one for every frame, and there may be a few more."""
    with open_video(path) as container:
        stream = moving_pictures(container)[0]
        stamps = [_stamp(stream, p.pts, p.dts) for p in container.demux(stream) if p.size]
        clock = _clock_of(stream)
    if None in stamps:
        return np.array([clock.tick(None) for _ in stamps])
    # Packets come in the order of decoding, and between two jumps are sorted into that of showing.
    jumps = np.flatnonzero(np.abs(np.diff(np.array(stamps))) > _HEADER_SLACK_SECONDS) + 1
    return np.array(
        [clock.tick(s) for part in np.split(np.array(stamps), jumps) for s in sorted(part)]
    )


def sample_frames(path: Path, count: int) -> list[np.ndarray]:
    """From all over the video. Which frames exactly does not matter here, so it seeks."""
    frames, rate = header_length(path)
    samples: list[np.ndarray] = []
    # If the file is damaged, reading it through will say where.
    with suppress(DamagedVideo):
        short = frames <= count * _LONGEST_GROUP_OF_PICTURES
        for frame in islice(
            video_frames(path, None, 1), 0, None if short else 1, max(1, frames // count)
        ):
            samples.append(frame.full_size())
        if short:
            return samples
        with open_video(path) as container:
            stream = moving_pictures(container)[0]
            for seconds in np.linspace(0, frames / rate, count + 1)[1:-1]:
                with suppress(av.FFmpegError):
                    container.seek(int(seconds * av.time_base) + (container.start_time or 0))
                    for picture in islice(container.decode(stream), 1):
                        samples.append(frame._replace(picture=picture).full_size())
    return samples
