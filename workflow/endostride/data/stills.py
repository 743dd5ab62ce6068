"""Turns still images into the rows of a frame store.

A `Picture` has an image's crop and its masks, which are the rectangles to black out.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from endostride.config.picture import Picture
from endostride.data.decoding import Decoded
from endostride.data.image_series import ImageSeries, is_series
from endostride.data.images import Packer, decode_image, in_8_bits, least_bits
from endostride.data.prefetch import map_ahead
from endostride.data.redaction import Redactor
from endostride.errors import StudyError, raise_all
from endostride.formats.frames import THUMBNAIL_SIDE, StoredFrame, StoreInfo

Image = TypeVar("Image")
_GUESSED_DEPTH = (
    "some images have 16-bit files, and no pixel that needs more than 14 bits. Each is scaled "
    "from the least of 8, 10, 12 and 14 bits that holds its brightest pixel."
)


def decode_still(
    content: bytes, file: Path, picture: Picture, warnings: list[str], cut: bool = True
) -> np.ndarray:
    """Returns the `content` of `file` as upright uint8 RGB [H, W, 3], masked and cropped.

    Without `cut`, what is outside the crop is blacked out instead.
    """
    if is_series(file) and len(ImageSeries(file)) > 1:
        raise StudyError(f"{file} has several pages. Save each as an image of its own.")
    image = decode_image(content, str(file))
    white = None
    if image.dtype == np.uint16:
        # Cameras put 10 or 12 bits into files of 16, and do not say so.
        bits = least_bits(image.max())
        white = 2**bits - 1
        if bits < 16 and _GUESSED_DEPTH not in warnings:
            warnings.append(_GUESSED_DEPTH)
    elif image.dtype.kind == "f" and np.nanmax(image) >= 2:
        white = 2 ** least_bits(np.nanmax(image)) - 1
    return Redactor(picture, file)(in_8_bits(image, white), 0, cut)


def pack_stills(
    images: Sequence[Image], load: Callable[[Image, list[str]], np.ndarray], packer: Packer
) -> Decoded:
    """Returns a store's description, and a row for each of the `images`.

    `load` gives an image's pixels, and may add to a list of warnings. The errors of all images
    are raised together, after the last.
    """
    info = StoreInfo(packer.size, 1.0, stills=True)

    def packed(row: int) -> StoredFrame | StudyError:
        try:
            pixels = np.ascontiguousarray(load(images[row], info.warnings))
        except StudyError as error:
            return error
        stored = packer.row_of_image(row, float(row), pixels)
        return stored._replace(thumbnail=thumbnail_of(pixels).tobytes())

    def rows() -> Iterator[StoredFrame]:
        problems = []
        for row in map_ahead(packed, range(len(images)), packer.threads):
            if isinstance(row, StudyError):
                problems.append(str(row))
            elif not problems:
                yield row
        raise_all(problems)

    return info, rows()


def thumbnail_of(image: np.ndarray) -> np.ndarray:
    """Returns a uint8 RGB image [H, W, 3] in grey, as uint8 [THUMBNAIL_SIDE, THUMBNAIL_SIDE]."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
