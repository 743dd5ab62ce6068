"""The shapes that annotation tools draw: their boxes, their outlines, and how they move.

Coordinates are pixels from the picture's top left corner, unless a shape says otherwise. Rotations
are degrees clockwise.
"""

from __future__ import annotations

import math
import warnings
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

Size = tuple[int, int]
"""A picture's width and height in pixels."""
Corners = tuple[float, float, float, float]
"""x1, y1, x2 and y2. The last two are just outside."""


class Shape:
    """Something that is drawn on a picture. Each method takes that picture's `size`."""

    __slots__ = ()

    @property
    def has_outline(self) -> bool:
        """Tells whether it follows the edge of a finding, which a rectangle does not."""
        return False

    @property
    def in_shares(self) -> bool:
        """Tells whether its coordinates are shares of the picture's sides, and so fit any size."""
        return False

    def corners(self, size: Size) -> Corners:
        """Returns the smallest upright box around it."""
        raise NotImplementedError

    def outline(self, size: Size) -> np.ndarray:
        """Returns bool [height, width]: the pixels inside it."""
        raise NotImplementedError

    def towards(self, other: Shape, share: float) -> Shape:
        """Returns the shape that has gone this `share` of the way to `other`."""
        return self


@dataclass(frozen=True, slots=True)
class _Turned(Shape):
    """A shape of four numbers and a rotation, each of which changes evenly between key frames."""

    x: float
    y: float
    width: float
    height: float
    rotation: float = 0.0

    def towards(self, other: Shape, share: float) -> Self:
        if not isinstance(other, _Turned):
            return self
        shorter_turn = (other.rotation - self.rotation + 180) % 360 - 180
        return type(self)(
            self.x + share * (other.x - self.x),
            self.y + share * (other.y - self.y),
            self.width + share * (other.width - self.width),
            self.height + share * (other.height - self.height),
            self.rotation + share * shorter_turn,
        )

    def _cos_and_sin(self) -> tuple[float, float]:
        angle = math.radians(self.rotation)
        return math.cos(angle), math.sin(angle)


class Rectangle(_Turned):
    """A rectangle that turns about its centre, which is at `x` and `y`."""

    __slots__ = ()

    def corners(self, size: Size) -> Corners:
        """Returns the smallest upright box around it."""
        cos, sin = self._cos_and_sin()
        across = (abs(self.width * cos) + abs(self.height * sin)) / 2
        down = (abs(self.width * sin) + abs(self.height * cos)) / 2
        return self.x - across, self.y - down, self.x + across, self.y + down


class Ellipse(_Turned):
    """An ellipse that turns about its centre, which is at `x` and `y`."""

    __slots__ = ()

    @property
    def has_outline(self) -> bool:
        """Tells that it has one."""
        return True

    def corners(self, size: Size) -> Corners:
        """Returns the smallest upright box around it."""
        cos, sin = self._cos_and_sin()
        across = math.hypot(self.width * cos, self.height * sin) / 2
        down = math.hypot(self.width * sin, self.height * cos) / 2
        return self.x - across, self.y - down, self.x + across, self.y + down

    def outline(self, size: Size) -> np.ndarray:
        """Returns bool [height, width]: the pixels whose centre is inside it."""
        cos, sin = self._cos_and_sin()
        right = np.arange(size[0]) + 0.5 - self.x
        down = np.arange(size[1])[:, None] + 0.5 - self.y
        along_width = (right * cos + down * sin) * self.height
        along_height = (down * cos - right * sin) * self.width
        return np.hypot(along_width, along_height) < abs(self.width * self.height) / 2


class RectangleInShares(_Turned):
    """A rectangle in shares of the picture's sides, which turns about its corner at `x` and `y`.

    Its width and height may be negative, and it may reach out of the picture.
    """

    __slots__ = ()

    @property
    def in_shares(self) -> bool:
        """Tells that it is."""
        return True

    def corners(self, size: Size) -> Corners:
        """Returns the part of the smallest upright box around it that lies in the picture."""
        cos, sin = self._cos_and_sin()
        width = self.width * size[0]
        height = self.height * size[1]
        points = ((0, 0), (width, 0), (0, height), (width, height))
        xs = [self.x * size[0] + right * cos - down * sin for right, down in points]
        ys = [self.y * size[1] + right * sin + down * cos for right, down in points]
        return max(min(xs), 0), max(min(ys), 0), min(max(xs), size[0]), min(max(ys), size[1])


@dataclass(frozen=True, slots=True)
class Polygon(Shape):
    """A closed line through three points or more."""

    points: array[float]
    """x and y of the first point, then of the second, and so on."""

    @property
    def has_outline(self) -> bool:
        """Tells that it has one."""
        return True

    def corners(self, size: Size) -> Corners:
        """Returns the smallest upright box around it."""
        xs = self.points[0::2]
        ys = self.points[1::2]
        return min(xs), min(ys), max(xs), max(ys)

    def outline(self, size: Size) -> np.ndarray:
        """Returns bool [height, width]: the pixels inside it, by COCO's rule."""
        from pycocotools import mask as run_lengths

        (encoded,) = run_lengths.frPyObjects([self.points.tolist()], size[1], size[0])
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return np.ascontiguousarray(run_lengths.decode(encoded), bool)

    def towards(self, other: Shape, share: float) -> Polygon:
        """Moves each point to the other polygon's point that is nearest to as far round.

        That is CVAT's pairing. CVAT then also merges points that have come close together.
        """
        if not isinstance(other, Polygon):
            return self
        ours, our_way = self._round_trip()
        theirs, their_way = other._round_trip()
        partners = _nearest(our_way, their_way)
        left_over = np.setdiff1d(np.arange(len(theirs)), partners)
        starts = np.concatenate([np.arange(len(ours)), _nearest(their_way[left_over], our_way)])
        ends = np.concatenate([partners, left_over])
        order = np.lexsort((ends, starts))[:-1]  # The last pair is the first one again.
        points = (1 - share) * ours[starts[order]] + share * theirs[ends[order]]
        return Polygon(array("d", points.ravel().tolist()))

    def _round_trip(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the points [N + 1, 2] back to the first, and the share of the way at each."""
        points = np.array([*self.points, *self.points[:2]]).reshape(-1, 2)
        way = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
        return points, way / (way[-1] or 1)


def _nearest(values: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """Returns for each of the `values` the index of the nearest in `rising`."""
    return np.searchsorted((rising[:-1] + rising[1:]) / 2, values)


@dataclass(frozen=True, slots=True)
class Painted(Shape):
    """Pixels within a box."""

    left: int
    top: int
    width: int
    height: int
    runs: array[int]
    """How many pixels in turn are outside and inside, along the rows of the box."""

    @property
    def has_outline(self) -> bool:
        """Tells that it has one."""
        return True

    def corners(self, size: Size) -> Corners:
        """Returns its box."""
        return self.left, self.top, self.left + self.width, self.top + self.height

    def outline(self, size: Size) -> np.ndarray:
        """Returns bool [height, width]: its pixels."""
        is_inside = np.arange(len(self.runs)) % 2 == 1
        patch = np.repeat(is_inside, self.runs).reshape(self.height, self.width)
        picture = np.zeros((size[1], size[0]), bool)
        covered = picture[self.top : self.top + self.height, self.left : self.left + self.width]
        covered[:] = patch[: covered.shape[0], : covered.shape[1]]
        return picture


@dataclass(frozen=True, slots=True)
class Boxed(Shape):
    """An upright box as the export gives it, and perhaps a way to draw what is in it."""

    box: Corners
    is_in_shares: bool = False
    draw: Callable[[], np.ndarray] | None = field(default=None, repr=False)
    source: str = ""
    """A fingerprint of the file that `draw` reads, since nothing else here shows its outline."""
    polygon: tuple[float, ...] = ()
    """In place of `draw`: x and y of each point of its outline, in the units of its box."""

    @property
    def has_outline(self) -> bool:
        """Tells whether it can be drawn."""
        return bool(self.draw or self.polygon)

    @property
    def in_shares(self) -> bool:
        """Tells whether its box is in shares of the picture's sides."""
        return self.is_in_shares

    def corners(self, size: Size) -> Corners:
        """Returns its box in pixels."""
        if not self.is_in_shares:
            return self.box
        x1, y1, x2, y2 = self.box
        return x1 * size[0], y1 * size[1], x2 * size[0], y2 * size[1]

    def outline(self, size: Size) -> np.ndarray:
        """Returns bool [H, W], at the size that the export has it in."""
        if self.draw:
            return self.draw()
        points = np.reshape(self.polygon, (-1, 2)) * (size if self.is_in_shares else 1)
        return Polygon(array("d", points.ravel().tolist())).outline(size)
