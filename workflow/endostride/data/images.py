"""From an image to a stored frame."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from endostride.errors import StudyError

cv2.setNumThreads(0)  # Work is shared out by frame; OpenCV's own pool would fight with that.


MAX_SIDE = 8192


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
        return self.pack(resize(decode_image(content, place, self.size), self.size))


def decode_image(content: bytes, place: str, at_least: int = 0) -> np.ndarray:
    """uint8 RGB [H, W, 3]. With `at_least`, a JPEG may come back shrunk as far as that side,
    which skips most of its decoding."""
    try:
        if content.startswith(b"\xff\xd8"):
            height, width, *_ = simplejpeg.decode_jpeg_header(content)
            require_size(width, height, place)
            return simplejpeg.decode_jpeg(content, min_height=at_least, min_width=at_least)
        from PIL import Image

        Image.MAX_IMAGE_PIXELS = None  # Only the header is read here, for a limit of our own.
        require_size(*Image.open(io.BytesIO(content)).size, place)
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
        if image is None:
            raise ValueError("not an image")
    except (OSError, ValueError, cv2.error) as error:
        raise StudyError(
            f"{place} cannot be decoded ({error}). Replace it with a good copy."
        ) from error
    return image
