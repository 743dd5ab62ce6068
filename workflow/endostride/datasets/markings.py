"""Describes where a label is marked in a frame, as a data set's reader gives it.

Coordinates are pixels of the whole upright frame, as a player shows it, before any crop.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

UNNAMED = "outline"
"""The label of a folder of outlines whose values have no names. It stands for whichever labels a
task asks for: one label is all that is not black, and several are the values 1, 2, 3 and so on."""


class Marking(NamedTuple):
    """One label in one frame. With neither boxes nor an outline, the label is absent there."""

    boxes: Sequence[tuple[float, float, float, float]] = ()
    """x1, y1, x2 and y2 of each. The last two are just outside."""
    outline: np.ndarray | None = None
    """bool [height, width]."""


class MarkedFrame(NamedTuple):
    """A frame that an annotator has looked at."""

    position: int
    """Its row in the video's store. It is 0 for a still image."""
    width: int
    height: int
    labels: Mapping[str, Marking]
    """By column. A label that is left out is unknown in this frame."""
