"""Writes movies as H.264 in MP4, which every browser plays."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

_TICK = Fraction(1, 90_000)
_MAX_HEIGHT = 720
_FRAMES_BETWEEN_KEYS = 30
_BT_601 = 6
"""What FFmpeg converts RGB with. Untold, a browser would take large frames for BT.709."""


def write_movie(file: Path | BinaryIO, frames: Iterable[tuple[float, np.ndarray]]) -> None:
    """Writes a movie from pairs of a time in seconds and a uint8 RGB image [H, W, 3].

    All frames get the size of the first, which is scaled down if it is over 720 pixels high.
    """
    # The index goes first, so that a large file plays before all of it has been read.
    options = {"movflags": "faststart"} if isinstance(file, Path) else {}
    with av.open(file, "w", "mp4", options=options) as container:
        # Without B-frames, a frame's time in the file is the one that is given.
        settings = {"preset": "veryfast", "crf": "23", "bf": "0", "g": str(_FRAMES_BETWEEN_KEYS)}
        stream: Any = container.add_stream("libx264", options=settings)
        stream.time_base = _TICK
        stream.codec_context.time_base = _TICK
        ticks = -1
        for number, (time, image) in enumerate(frames):
            if number == 0:
                _set_picture_format(stream, image)
            ticks = max(ticks + 1, round(time / _TICK))  # Time stamps must increase.
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = ticks
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _set_picture_format(stream: Any, first_image: np.ndarray) -> None:
    """Sets the stream's size and colours. yuv420p needs an even width and height."""
    height, width = first_image.shape[:2]
    scale = min(1, _MAX_HEIGHT / height)
    stream.height = max(2, 2 * round(height * scale / 2))
    stream.width = max(2, 2 * round(width * scale / 2))
    stream.pix_fmt = "yuv420p"
    stream.codec_context.colorspace = _BT_601
