"""Reads the TIFF files that claim to be grey but have three channels, as CVC-ClinicDB's do.

Pillow refuses such a file, and OpenCV returns it in grey without a word. FFmpeg reads its colours.
"""

import io
import warnings
from typing import BinaryIO

import numpy as np

_CLASSIC_STARTS = (b"II*\0", b"MM\0*")
_HEADER_BYTES = 8
_WIDTH, _HEIGHT, _COLOUR_SPACE, _CHANNELS, _EXTRA_CHANNELS = 256, 257, 262, 277, 338
_GREY = 1


def false_grey_size(file: BinaryIO) -> tuple[int, int] | None:
    """Returns the width and height of such a file with one page, or None for any other file."""
    header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES or not header.startswith(_CLASSIC_STARTS):
        return None
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    tags = ImageFileDirectory_v2(header)
    file.seek(tags.next)
    with warnings.catch_warnings(action="ignore"):  # Of damage, which decoding reports.
        tags.load(file)
        is_false = tags.get(_COLOUR_SPACE) == _GREY and tags.get(_CHANNELS) == 3
        if not is_false or _EXTRA_CHANNELS in tags or tags.next:
            return None
        return int(tags.get(_WIDTH, 0)), int(tags.get(_HEIGHT, 0))


def decode_false_grey(content: bytes) -> np.ndarray:
    """Returns such a file's bytes as uint8 RGB [H, W, 3]. Raises ValueError if it is damaged."""
    import av

    try:
        with av.open(io.BytesIO(content), "r", format="tiff_pipe") as container:
            return next(container.decode(video=0)).to_ndarray(format="rgb24")
    except (av.FFmpegError, StopIteration) as error:
        raise ValueError("its pixels are damaged") from error
