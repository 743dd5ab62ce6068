"""Decodes image files, and resizes and encodes images as the frames of a store.

Wherever a function takes `place`, that names the image in an error.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import simplejpeg

from endostride.data.false_grey import decode_false_grey, false_grey_size
from endostride.data.orientation import Orientation, of_exif
from endostride.errors import StudyError
from endostride.formats.frames import StoredFrame

cv2.setNumThreads(0)  # Work is shared out by frame; OpenCV's own pool would fight with that.


MAX_SIDE = 8192
ANY_DEPTH = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
_EXIF_ORIENTATION = 274
_USUAL_BITS = (8, 10, 12, 14, 16, 32)
_BYTES_SEARCHED_FOR_EXIF = 1 << 17
JPEG_START = b"\xff\xd8"
_JPEG_START_OF_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"


def require_size(width: int, height: int, place: str) -> None:
    """Raises if an image is over `MAX_SIDE` pixels wide or high."""
    if max(width, height) > MAX_SIDE:
        raise StudyError(
            f"{place} has {width} x {height} pixels, and the limit is {MAX_SIDE} a side. "
            "Scale it down."
        )


def resize(image: np.ndarray, size: int, out: np.ndarray | None = None) -> np.ndarray:
    """Returns uint8 [H, W, 3] squashed to [size, size, 3], in `out` if given.

    It interpolates bilinearly, or by area where both sides shrink and that would alias.
    """
    shrinks = min(image.shape[:2]) > size
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(image, (size, size), dst=out, interpolation=method)


@dataclass(frozen=True)
class Packer:
    """Encodes frames as the store keeps them: square JPEGs of one size and quality."""

    size: int
    quality: int
    threads: int = 1
    """How many threads may decode the source."""
    other_sizes: tuple[int, ...] = ()
    """Those of further stores, which are filled from the same decoding."""

    def pack(self, image: np.ndarray) -> tuple[float, bytes]:
        """Returns the brightness (0 to 1) and the JPEG of a uint8 RGB image [size, size, 3]."""
        image = np.ascontiguousarray(image)
        brightness = sum(cv2.mean(image)) / (3 * 255)
        return brightness, simplejpeg.encode_jpeg(image, self.quality, colorsubsampling="420")

    def row(self, frame: int, time: float, image_for: Callable[[int], np.ndarray]) -> StoredFrame:
        """Returns a frame's row, at every size.

        `image_for` takes a size, and returns the uint8 RGB image to squash to that.
        """
        sizes = (self.size, *self.other_sizes)
        first, *others = (self.pack(resize(image_for(size), size)) for size in sizes)
        return StoredFrame(frame, time, *first, at_other_sizes=tuple(others))

    def row_of_image(self, frame: int, time: float, image: np.ndarray) -> StoredFrame:
        """Returns the row of a uint8 RGB image [H, W, 3], at every size."""
        return self.row(frame, time, lambda size: image)

    def row_of_file(self, frame: int, time: float, content: bytes, place: str) -> StoredFrame:
        """Returns the row of an image file's bytes, at every size."""
        # A JPEG shrinks while it is decoded, so each size has a decoding of its own.
        return self.row(frame, time, lambda size: in_8_bits(decode_image(content, place, size)))


def decode_image(content: bytes, place: str, at_least: int = 0) -> np.ndarray:
    """Returns an image file's bytes as upright RGB [H, W, 3], in the file's own depth.

    With `at_least`, a JPEG may come back shrunk as far as that side, which skips most of its
    decoding.
    """
    with decoding(place):
        if content.startswith(JPEG_START):
            return jpeg_orientation(content).apply(_decode_jpeg(content, place, at_least))
        if size := false_grey_size(io.BytesIO(content)):
            require_size(*size, place)
            return decode_false_grey(content)
        with opened(io.BytesIO(content), place) as header:
            if header.format != "TIFF" and getattr(header, "is_animated", False):
                raise ValueError("it is an animation; give it as a video of its own")
        image = cv2.imdecode(np.frombuffer(content, np.uint8), ANY_DEPTH)
        if image is None:
            raise ValueError("not an image")
        return image


@contextmanager
def decoding(place: str) -> Iterator[None]:
    """Turns what the image libraries raise in this block into an error that names the image."""
    try:
        yield
    except (OSError, ValueError, EOFError, SyntaxError, TypeError, KeyError, cv2.error) as error:
        raise StudyError(
            f"{place} cannot be decoded ({error}). Replace it with a good copy."
        ) from error


def opened(file: BinaryIO | Path, place: str) -> Any:
    """Returns the file as a Pillow image, after reading only its header and checking its size."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # There is a limit of our own.
    image = Image.open(file)
    require_size(image.width, image.height, place)
    return image


def image_size(file: Path) -> tuple[int, int]:
    """Returns the upright width and height of an image, from its header."""
    size, _ = size_and_turn(file)
    return size


def size_and_turn(file: Path) -> tuple[tuple[int, int], Orientation]:
    """Returns an image's upright width and height, and the turn that makes it upright."""
    with decoding(str(file)), file.open("rb") as content:
        if size := false_grey_size(content):
            return size, Orientation()
        image = opened(content, str(file))
        turn = turn_of(image)
    # Pillow gives the size of a TIFF upright, and that of any other image as it is stored.
    is_sideways = turn.transposed and image.format != "TIFF"
    return (image.height, image.width) if is_sideways else image.size, turn


def turn_of(image: Any) -> Orientation:
    """Returns how the header of a Pillow image says to turn it."""
    # Pillow would decode a whole PNG in search of a tag that is not in its header.
    if "exif" not in image.info and image.format != "TIFF":
        return Orientation()
    return of_exif(image.getexif().get(_EXIF_ORIENTATION))


def jpeg_orientation(content: bytes) -> Orientation:
    """Returns how a JPEG's EXIF tag says to turn it. Without a tag, it stays as it is."""
    if b"Exif\0\0" not in content[:_BYTES_SEARCHED_FOR_EXIF]:
        return Orientation()
    exif = opened(io.BytesIO(content), "").getexif()
    return of_exif(exif.get(_EXIF_ORIENTATION))


def _decode_jpeg(content: bytes, place: str, at_least: int) -> np.ndarray:
    """Returns uint8 RGB [H, W, 3], and lets only harmless complaints of the decoder pass."""
    height, width, *_ = simplejpeg.decode_jpeg_header(content, strict=False)
    require_size(width, height, place)
    decode = partial(simplejpeg.decode_jpeg, content, min_height=at_least, min_width=at_least)
    try:
        return decode()
    except ValueError as error:
        if not _is_harmless(str(error), content):
            raise
        return decode(strict=False)


def _is_harmless(complaint: str, content: bytes) -> bool:
    """Tells whether the picture is whole in spite of this complaint of libjpeg's.

    Cameras pad their files. Other bytes left over after the picture mean that it was misread.
    libjpeg's complaints reach Python only as text.
    """
    end = content.rfind(_JPEG_END)
    if end < content.rfind(_JPEG_START_OF_SCAN):  # The file is cut short.
        return False
    extra_bytes = re.search(r"(\d+) extraneous bytes before marker 0x(\w+)", complaint)
    if not extra_bytes:
        return bool(re.search("Invalid SOS parameters|unknown JFIF revision", complaint))
    count, marker = extra_bytes.groups()
    if marker == "d9":  # Before the end of the image, padding repeats one byte.
        return len(set(content[end - int(count) : end])) == 1
    is_restart_marker = "d0" <= marker <= "d7"  # These stand within the picture's data.
    return not is_restart_marker


def least_bits(brightest: float) -> int:
    """Returns the least usual bit depth that holds a value."""
    return next((bits for bits in _USUAL_BITS if brightest < 2**bits), _USUAL_BITS[-1])


def in_8_bits(image: np.ndarray, white: float | None = None) -> np.ndarray:
    """Returns the image scaled to uint8.

    `white` is the largest value that the source can have. By default, that is the largest of its
    type, or 1 for floats.
    """
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind in "iu":
        white = white or np.iinfo(image.dtype).max
        scale = 256 / (white + 1)
    else:
        scale = 255 / (white or 1)
    return (np.nan_to_num(image) * np.float32(scale)).clip(0, 255).astype(np.uint8)
