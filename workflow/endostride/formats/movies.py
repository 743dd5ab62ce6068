"""H.264 in MP4, which every browser plays."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

_TICK = Fraction(1, 90_000)
_TALLEST, _FRAMES_BETWEEN_KEYS = 720, 30
_BT_601 = 6
"""What FFmpeg converts RGB with. Untold, a browser would take large frames for BT.709."""


def write_movie(file: Path | BinaryIO, frames: Iterable[tuple[float, np.ndarray]]) -> None:
    """From times in seconds and uint8 RGB images [H, W, 3]. All get the size of the first."""
    # The index goes first, so that a large file plays before all of it has been read.
    options = {"movflags": "faststart"} if isinstance(file, Path) else {}
    with av.open(file, "w", "mp4", options=options) as container:
        # Without B-frames, a frame's time in the file is the one that is given.
        settings = {"preset": "veryfast", "crf": "23", "bf": "0", "g": str(_FRAMES_BETWEEN_KEYS)}
        stream: Any = container.add_stream("libx264", options=settings)
        stream.time_base = stream.codec_context.time_base = _TICK
        last = -1
        for time, image in frames:
            if last < 0:
                scale = min(1, _TALLEST / len(image))
                stream.height, stream.width = (
                    max(2, 2 * round(n * scale / 2)) for n in image.shape[:2]
                )
                stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", _BT_601
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = last = max(last + 1, round(time / _TICK))
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
