"""Draws the outlines that annotations give as polygons or as COCO's run lengths.

pycocotools trusts its input: it reads past the end of damaged run lengths, and takes memory in
proportion to a polygon's length. So polygons are checked first, and run lengths are unpacked here.
"""

import math
from array import array
from collections.abc import Sequence

import numpy as np

from endostride.datasets.annotations.shapes import Polygon, Size
from endostride.errors import StudyError

LONGEST_POLYGON = 2_000_000
"""In pixels."""
_FIRST_CHARACTER = 48
_BITS = 5
"""Of a run's length in each character. Its next bit says that more characters follow."""
_GOES_ON = 1 << _BITS
_SIGN = 1 << (_BITS - 1)
_MOST_BITS = 35


def filled_polygons(polygons: Sequence[Sequence[float]], size: Size, place: str) -> np.ndarray:
    """Returns bool [height, width]: the pixels in any of the `polygons`, each x, y, x, y, ..."""
    width, height = size
    inside = np.zeros((height, width), bool)
    length = 0.0
    for polygon in polygons:
        corners = list(zip(polygon[0::2], polygon[1::2], strict=True))
        length += sum(map(math.dist, corners, [*corners[1:], corners[0]])) + len(corners)
        if length > LONGEST_POLYGON:
            raise StudyError(
                f"{place}: a polygon is over {LONGEST_POLYGON:,} pixels long. Correct its points."
            )
        inside |= Polygon(array("d", polygon)).outline(size)
    return inside


def filled_runs(counts: str | Sequence[int], size: Size, place: str) -> np.ndarray:
    """Returns bool [height, width] from runs that go down the columns, the background's first."""
    width, height = size
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if not runs or min(runs) < 0 or sum(runs) != width * height:
        raise StudyError(
            f"{place}: its run lengths do not add up to the image's {width} x {height} pixels. "
            "Export it again."
        )
    is_inside = np.arange(len(runs)) % 2 == 1
    return np.repeat(is_inside, runs).reshape(width, height).T


def _unpacked(text: str) -> list[int] | None:
    """Returns the run lengths in COCO's compressed text, or None if it is damaged."""
    runs: list[int] = []
    run = 0
    bits = 0
    for character in text:
        code = ord(character) - _FIRST_CHARACTER
        if not 0 <= code < 2 * _GOES_ON or bits >= _MOST_BITS:
            return None
        run |= (code % _GOES_ON) << bits
        bits += _BITS
        if code & _GOES_ON:
            continue
        if code & _SIGN:
            run -= 1 << bits
        # From the fourth on, a run is stored as its difference from the last of its kind.
        runs.append(run + runs[-2] if len(runs) > 2 else run)
        run = 0
        bits = 0
    return None if bits else runs
