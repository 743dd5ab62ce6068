"""From an image to a stored frame."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import simplejpeg

from endostride.data.orientation import Orientation, of_exif
from endostride.errors import StudyError

cv2.setNumThreads(0)  # Work is shared out by frame; OpenCV's own pool would fight with that.


MAX_SIDE = 8192
ANY_DEPTH = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
_EXIF_ORIENTATION = 274
_EXIF_SIDEWAYS = (5, 6, 7, 8)


def require_size(width: int, height: int, place: str) -> None:
    if max(width, height) > MAX_SIDE:
        raise StudyError(
            f"{place} has {width} x {height} pixels, and the limit is {MAX_SIDE} a side. "
            "Scale it down."
        )


def resize(image: np.ndarray, size: int, out: np.ndarray | None = None) -> np.ndarray:
    """uint8 [H, W, 3] squashed to [size, size, 3]: bilinear, or by area where that would alias."""
    shrinks = min(image.shape[:2]) > size
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(image, (size, size), dst=out, interpolation=method)


@dataclass(frozen=True)
class Packer:
    size: int
    quality: int
    threads: int = 1

    def pack(self, image: np.ndarray) -> tuple[float, bytes]:
        """The brightness and the JPEG of a uint8 RGB image [size, size, 3]."""
        image = np.ascontiguousarray(image)
        brightness = sum(cv2.mean(image)) / (3 * 255)
        return brightness, simplejpeg.encode_jpeg(image, self.quality, colorsubsampling="420")

    def pack_file(self, content: bytes, place: str) -> tuple[float, bytes]:
        """The same for an image file's bytes. `place` names the file in an error."""
        return self.pack(resize(in_8_bits(decode_image(content, place, self.size)), self.size))


def decode_image(content: bytes, place: str, at_least: int = 0) -> np.ndarray:
    """Upright RGB [H, W, 3], in the file's own depth. With `at_least`, a JPEG may come back shrunk
    as far as that side, which skips most of its decoding."""
    with decoding(place):
        if content.startswith(b"\xff\xd8"):
            return jpeg_orientation(content).apply(_decode_jpeg(content, place, at_least))
        with opened(io.BytesIO(content), place) as header:
            if header.format != "TIFF" and getattr(header, "is_animated", False):
                raise ValueError("it is an animation; give it as a video of its own")
        image = cv2.imdecode(np.frombuffer(content, np.uint8), ANY_DEPTH)
        if image is None:
            raise ValueError("not an image")
        return image


@contextmanager
def decoding(place: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, SyntaxError, TypeError, cv2.error) as error:
        raise StudyError(
            f"{place} cannot be decoded ({error}). Replace it with a good copy."
        ) from error


def opened(file: BinaryIO | Path, place: str) -> Any:
    """As a Pillow image, of which only the header has been read."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # There is a limit of our own.
    require_size(*(image := Image.open(file)).size, place)
    return image


def image_size(file: Path) -> tuple[int, int]:
    """Returns the upright width and height of an image, from its header."""
    with decoding(str(file)), opened(file, str(file)) as image:
        width, height = image.size
        # Pillow would decode a whole PNG in search of a tag that is not in its header.
        tag = image.getexif().get(_EXIF_ORIENTATION) if "exif" in image.info else None
    return (height, width) if tag in _EXIF_SIDEWAYS else (width, height)


def jpeg_orientation(content: bytes) -> Orientation:
    if b"Exif\0\0" not in content[: 1 << 17]:
        return Orientation()
    return of_exif(opened(io.BytesIO(content), "").getexif().get(_EXIF_ORIENTATION))


def _decode_jpeg(content: bytes, place: str, at_least: int) -> np.ndarray:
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
    """Cameras pad their files. Other bytes left over after the picture mean that it was misread."""
    end = content.rfind(b"\xff\xd9")
    if end < content.rfind(b"\xff\xda"):
        return False
    if found := re.search(r"(\d+) extraneous bytes before marker 0x(\w+)", complaint):
        if found[2] == "d9":
            return len(set(content[end - int(found[1]) : end])) == 1
        return not "d0" <= found[2] <= "d7"
    return bool(re.search("Invalid SOS parameters|unknown JFIF revision", complaint))


def in_8_bits(image: np.ndarray, white: float | None = None) -> np.ndarray:
    """`white` is the largest value that the source can have; by default, that of its type."""
    if image.dtype == np.uint8:
        return image
    white = white or (np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1)
    scale = 256 / (white + 1) if image.dtype.kind in "iu" else 255 / white
    return (np.nan_to_num(image) * np.float32(scale)).clip(0, 255).astype(np.uint8)
