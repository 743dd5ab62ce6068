"""Reads a folder of images, or one TIFF stack, as a series of frames.

A stack is a TIFF file, which may have many pages. A deep image has more than 8 bits a channel.
"""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from endostride.data.false_grey import false_grey_size
from endostride.data.folders import UNWRAP_DICOM, image_names, in_frame_order
from endostride.data.images import (
    ANY_DEPTH,
    JPEG_START,
    decode_image,
    decoding,
    image_size,
    in_8_bits,
    least_bits,
    opened,
    require_size,
)
from endostride.data.prefetch import map_ahead
from endostride.errors import StudyError

_STACKS = (".tif", ".tiff")
_NEVER_DEEP = (".jpg", ".jpeg", ".bmp", ".webp")
_SUBFILE_TYPE = 254
_IS_A_THUMBNAIL = 1
"""The bit of the TIFF tag `_SUBFILE_TYPE` that marks a page as a smaller copy of another."""
_THREADS = 4


def is_series(path: Path) -> bool:
    """Tells whether `path` is a folder or a TIFF file, and so is not read as a video file."""
    return path.is_dir() or (path.suffix.lower() in _STACKS and path.is_file())


class ImageSeries:
    """The frames of a folder or a stack, by their numbers from 0."""

    def __init__(self, path: Path, bit_depth: int | str | None = None) -> None:
        """Lists the frames.

        If `bit_depth` is a number, deep images have that many bits. Otherwise their brightest pixel
        tells.
        """
        self._stated_bits = bit_depth if isinstance(bit_depth, int) else None
        self.has_clipped = False
        """Whether an image that was read did not fit into `bit_depth`."""
        self._folder = path if path.is_dir() else path.parent
        self.names = in_frame_order(image_names(path)) if path.is_dir() else [path.name]
        if not self.names:
            if any(file.suffix.lower() == ".dcm" for file in path.iterdir()):
                raise StudyError(f"{path} holds DICOM files. {UNWRAP_DICOM}")
            raise StudyError(f"{path} holds no images. Give the folder that has the frames in it.")
        self._pages = [(name, page) for name in self.names for page in self._pages_of(name)]

    def _may_have_pages(self, name: str) -> bool:
        """Tells whether a file is read page by page, and not as any other image is."""
        if not name.lower().endswith(_STACKS):
            return False
        file = self._folder / name
        with decoding(str(file)), file.open("rb") as content:
            return false_grey_size(content) is None

    def _pages_of(self, name: str) -> list[int]:
        """Returns the pages of a file that are frames: the first, and all but thumbnails."""
        if not self._may_have_pages(name):
            return [0]
        from PIL.ImageSequence import Iterator

        file = self._folder / name
        place = str(file)
        with decoding(place), opened(file, place) as stack:
            kinds = []
            for page in Iterator(stack):
                require_size(*page.size, place)
                kinds.append(getattr(page, "tag_v2", {}).get(_SUBFILE_TYPE, 0))
        return [page for page, kind in enumerate(kinds) if page == 0 or not kind & _IS_A_THUMBNAIL]

    def __len__(self) -> int:
        return len(self._pages)

    def file(self, number: int) -> Path:
        """Returns the file that holds a frame."""
        name, _ = self._pages[number]
        return self._folder / name

    def is_jpeg(self, number: int) -> bool:
        """Tells whether a frame's file holds a JPEG, whatever it is called."""
        file = self.file(number)
        with decoding(str(file)), file.open("rb") as content:
            return content.read(len(JPEG_START)) == JPEG_START

    def as_stored(self, number: int, at_least: int = 0) -> np.ndarray:
        """Returns a frame as upright RGB [H, W, 3], in the file's own depth.

        With `at_least`, a JPEG may come back shrunk as far as that side.
        """
        name, page = self._pages[number]
        file = self._folder / name
        if not self._may_have_pages(name):
            return decode_image(file.read_bytes(), str(file), at_least)
        with decoding(str(file)):
            was_read, pages = cv2.imreadmulti(str(file), page, 1, flags=ANY_DEPTH)
            if not was_read:
                raise ValueError(f"page {page + 1} cannot be read")
        return pages[0]

    def size(self, number: int) -> tuple[int, int]:
        """Returns the upright width and height of a frame."""
        if self.file(number).suffix.lower() not in _STACKS:
            return image_size(self.file(number))
        height, width, _ = self.as_stored(number).shape
        return width, height

    @cached_property
    def _deep_frames(self) -> list[int]:
        """Returns the frames that may have more than 8 bits; none unless the first of them has."""
        candidates = [
            number
            for number, (name, _) in enumerate(self._pages)
            if not name.lower().endswith(_NEVER_DEEP)
        ]
        if candidates and self.as_stored(candidates[0]).dtype != np.uint8:
            return candidates
        return []

    @cached_property
    def own_bits(self) -> int | None:
        """Returns the least usual bit depth that holds the brightest pixel of all frames.

        That is 1 for floats from 0 to 1, and None for 8-bit images. It has to be measured, since
        cameras put 10 or 12 bits into files of 16 and do not say so.
        """
        if not self._deep_frames:
            return None
        images = map_ahead(self.as_stored, self._deep_frames, _THREADS)
        brightest = max(map(np.nanmax, images))
        if brightest < 2 and self.as_stored(self._deep_frames[0]).dtype.kind == "f":
            return 1
        return least_bits(brightest)

    @cached_property
    def white(self) -> int | None:
        """Returns the value of white, or None unless the images are deeper than 8 bits."""
        if not self._deep_frames:
            return None
        is_float = self.as_stored(self._deep_frames[0]).dtype.kind == "f"
        if is_float and self.own_bits == 1:
            return 1
        return 2 ** (self._stated_bits or self.own_bits or 8) - 1

    def image(self, number: int, at_least: int = 0) -> np.ndarray:
        """Returns a frame as uint8 RGB [H, W, 3]. See `as_stored` for `at_least`."""
        image = self.as_stored(number, at_least)
        if self._stated_bits and self.white and image.max() > self.white:
            self.has_clipped = True
        return in_8_bits(image, self.white)
