"""Tells which pixels of an outline's image file belong to which label.

A value is a grey level, a colour or a palette index. People also save outlines as JPEG or with
soft edges, which adds values between those that they painted with. Such a pixel goes to the nearest
painted value. Any other value is a stray, and is refused.
"""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from endostride.data.images import JPEG_START, decode_image, decoding, opened, turn_of
from endostride.data.orientation import Orientation
from endostride.errors import StudyError

Colour = tuple[int, int, int]
Meanings = Mapping[int | Colour, int]
"""The number of the label that each value stands for. The background has 0."""
_BLACK = (0, 0, 0)
_NEARLY_WHITE = 224
_LEAST_CONTRAST = 64
"""Values that are closer than this cannot be told from a soft edge, or from JPEG's noise."""
_FEW_VALUES = 8
"""A lossless file with no more values than this has neither noise nor a wide blur."""
_SOFT_EDGE = np.ones((7, 7), np.uint8)
_SMALLEST_AREA = np.ones((5, 5), np.uint8)
_MOST_RUNS = 5_000_000
_MOST_VALUES = 200_000


class _Painted(NamedTuple):
    """An image as a table of its V different colours."""

    colours: np.ndarray
    """int [V, 3]."""
    counts: np.ndarray
    """int [V]: how many pixels have each."""
    rows: np.ndarray
    """int [H, W]: each pixel's row in the table."""
    indices: np.ndarray | None = None
    """int [V]: each colour's index, if the file has a palette."""


class OutlineImage:
    """The pixels of one outline file, as a viewer shows them."""

    def __init__(self, file: Path) -> None:
        self._file = file
        with decoding(str(file)):
            content = file.read_bytes()
            # A WebP file names its lossy coding at this place.
            self._is_lossy = content.startswith(JPEG_START) or content[8:16] == b"WEBPVP8 "
            self._painted, turn = _load(content, str(file))
        self.has_own_turn = turn != Orientation()
        """Whether its header says how to make it upright."""

    def foreground(self) -> np.ndarray:
        """Returns bool [H, W]: all that is not black, in a file that is painted with one value."""
        colours = self._painted.colours
        if not colours.any():
            return np.zeros(self._painted.rows.shape, bool)
        if self._is_lossy and colours.max() < _LEAST_CONTRAST:
            raise StudyError(
                f"{self._file} has no value above {colours.max()}, and its lossy compression has "
                "changed such faint values. Save the outlines as PNG, or in black and white."
            )
        paint = self._paint()
        fix = (
            "It is read as one label on black. Name each value in outline_values, as in "
            "{polyp: 255, background: 128}; or for the values 1, 2, 3, name a label for each."
        )
        # One colour all over is more likely a colour map's background than a finding.
        if len(colours) == 1 and paint not in ((1,) * 3, (255,) * 3, (65535,) * 3):
            raise self._stray(np.ones(self._painted.rows.shape, bool), fix)
        return self._numbered({_BLACK: 0, paint: 1}, fix).astype(bool)

    def _paint(self) -> Colour:
        """Returns the colour that the foreground was painted with."""
        colours, counts, _, _ = self._painted
        brightest = colours[colours.sum(axis=1).argmax()]
        has_noise = self._is_lossy or len(colours) > 2
        if has_noise and _NEARLY_WHITE <= brightest.min() <= 255:
            return 255, 255, 255
        if self._is_lossy:  # JPEG overshoots at edges.
            is_bright = colours.max(axis=1) > colours.max() / 2
            brightest = colours[(counts * is_bright).argmax()]
        red, green, blue = brightest.tolist()
        return red, green, blue

    def label_numbers(self, meanings: Meanings, fix: str) -> np.ndarray:
        """Returns uint8 [H, W]: each pixel's label. Black is background, unless it has a meaning.

        A number is a grey level, or else an index of the palette. `fix` ends the error for a stray.
        """
        painted = self._painted
        by_colour = {_BLACK: 0}
        for value, number in meanings.items():
            by_colour[(value, value, value) if isinstance(value, int) else value] = number
        colours = list(map(tuple, painted.colours.tolist()))
        fits_colours = by_colour.keys() >= set(colours) and len(set(colours)) == len(colours)
        if painted.indices is not None and not fits_colours:
            by_index = {0: 0, **meanings}
            found = [by_index.get(index) for index in painted.indices.tolist()]
            if None not in found:
                return np.array(found, np.uint8)[painted.rows]
            if not by_colour.keys() & set(colours) - {_BLACK}:
                is_unknown = np.array([number is None for number in found])
                raise self._stray(is_unknown[painted.rows], fix)
        return self._numbered(by_colour, fix)

    def _numbered(self, by_colour: Mapping[Colour, int], fix: str) -> np.ndarray:
        """Returns uint8 [H, W]: the number of the colour that is nearest to each pixel."""
        painted = self._painted
        known = np.array(list(by_colour))
        nearest = np.zeros(len(painted.colours), int)
        least = np.full(len(painted.colours), np.inf)
        for position, colour in enumerate(known):
            distances = np.square(painted.colours - colour).sum(axis=1)
            nearest[distances < least] = position
            least = np.minimum(least, distances)
        numbers = np.array(list(by_colour.values()), np.uint8)[nearest][painted.rows]
        deviations = np.abs(painted.colours - known[nearest]).max(axis=1)
        if deviations.any():
            strays = self._strays(deviations, known, numbers)
            if strays.any():
                raise self._stray(strays, fix)
        return numbers

    def _strays(self, deviations: np.ndarray, known: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Returns bool [H, W]: the pixels that neither a soft edge nor noise explains.

        `deviations` [V] say how far each colour is from the nearest of the `known` ones [K, 3].
        """
        colours, _, rows, _ = self._painted
        apart = np.abs(known[:, None] - known).max(axis=2)
        contrast = apart[apart > 0].min() if len(known) > 1 else 0
        # Between two of three grey levels, a soft edge would be taken for the third.
        is_all_grey = (known == known[:, :1]).all()
        is_exact = len(known) > 2 and is_all_grey and not self._is_lossy
        if contrast < _LEAST_CONTRAST or is_exact:
            return (deviations > 0)[rows]

        if len(colours) <= _FEW_VALUES and not self._is_lossy:
            is_exact_pixel = (deviations == 0)[rows]
            highest = cv2.dilate(np.where(is_exact_pixel, numbers, np.uint8(0)), _SOFT_EDGE)
            lowest = cv2.erode(np.where(is_exact_pixel, numbers, np.uint8(255)), _SOFT_EDGE)
            return ~is_exact_pixel & (highest <= lowest)

        is_far = (deviations > contrast / 8)[rows]
        if is_far.mean() > 0.5:
            return is_far
        in_an_area = cv2.erode(is_far.astype(np.uint8), _SMALLEST_AREA).astype(bool)
        if not in_an_area.any():
            return in_an_area
        # A wide blur is a slope, and paint is level.
        brightness = colours.mean(axis=1).astype(np.float32)[rows]
        slope = cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, _SMALLEST_AREA)
        return in_an_area & (slope <= contrast / 100)

    def _stray(self, strays: np.ndarray, fix: str) -> StudyError:
        """Returns the error for the first pixel of bool `strays` [H, W]."""
        painted = self._painted
        y, x = divmod(int(strays.argmax()), strays.shape[1])
        row = painted.rows[y, x]
        red, green, blue = painted.colours[row].tolist()
        value = f"value {red}" if red == green == blue else f"colour [{red}, {green}, {blue}]"
        if painted.indices is not None:
            value += f" (palette index {painted.indices[row]})"
        return StudyError(f"{self._file} has the unexpected {value} at x {x}, y {y}. {fix}")


def _load(content: bytes, place: str) -> tuple[_Painted, Orientation]:
    """Returns an image file's upright pixels, and the turn that made them upright."""
    image = opened(io.BytesIO(content), place)
    turn = turn_of(image)
    if image.mode == "P":
        return _from_palette(ImageOps.exif_transpose(image), place), turn
    if image.mode in ("RGBA", "LA"):
        pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
        return _tabled(_on_black(pixels), place), turn
    if image.mode in ("F", "I"):  # OpenCV cannot give these as RGB.
        grey = _in_whole_numbers(np.asarray(ImageOps.exif_transpose(image)))
        return _tabled(np.dstack([grey] * 3), place), turn
    return _tabled(_in_whole_numbers(decode_image(content, place)), place), turn


def _in_whole_numbers(pixels: np.ndarray) -> np.ndarray:
    """Returns the pixels in 8 or 16 bits. Fractions from 0 to 1 are scaled to 255."""
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float32)).clip(0, 65535)
    if pixels.max() <= 1 and (pixels % 1).any():
        pixels *= 255
    return np.rint(pixels).astype(np.uint16)


def _from_palette(image: Image.Image, place: str) -> _Painted:
    """Returns the table of an image that has a palette."""
    indices = np.asarray(image)
    painted = _tabled(np.broadcast_to(indices[..., None], (*indices.shape, 3)), place)
    used = painted.colours[:, 0]
    if not any(image.getpalette() or ()) and "transparency" not in image.info:
        return painted  # Without colours, the indices are the grey levels.
    # One pixel of each index, so that Pillow says how it looks.
    swatch = image.crop((0, 0, len(used), 1))
    swatch.putdata(used.tolist())
    colours = _on_black(np.asarray(swatch.convert("RGBA")))[0].astype(int)
    return painted._replace(colours=colours, indices=used)


def _on_black(pixels: np.ndarray) -> np.ndarray:
    """Returns RGBA [H, W, 4] as RGB, black where it is transparent.

    An outline that is painted in black on a transparent layer becomes white.
    """
    alpha = pixels[..., 3:]
    shows = alpha > alpha.max() // 2
    colours = pixels[..., :3] * shows
    if colours.any() or shows.all():
        return colours
    return np.repeat(shows * np.uint8(255), 3, axis=2)


def _tabled(pixels: np.ndarray, place: str) -> _Painted:
    """Returns the table of RGB `pixels` [H, W, 3]. It goes by runs, of which an outline has few."""
    flat = pixels.reshape(-1, 3)
    differs = flat[1:] != flat[:-1]
    starts = np.flatnonzero(np.r_[True, differs[:, 0] | differs[:, 1] | differs[:, 2]])
    if len(starts) <= _MOST_RUNS:
        codes = flat[starts].astype(np.int64) @ [1 << 32, 1 << 16, 1]
        _, firsts, run_rows = np.unique(codes, return_index=True, return_inverse=True)
        if len(firsts) <= _MOST_VALUES:
            lengths = np.diff(starts, append=len(flat))
            rows = np.repeat(run_rows.astype(np.int32), lengths).reshape(pixels.shape[:2])
            return _Painted(flat[starts[firsts]].astype(int), np.bincount(run_rows, lengths), rows)
    raise StudyError(f"{place} is a photograph, and no outline. Point outlines at the masks.")
