"""Describes what an annotation tool says about one still image, whatever its format."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class Drawn(NamedTuple):
    """One box, outline or tag. A tag only says that the label is somewhere in the image."""

    label: str
    box: tuple[float, float, float, float] | None
    """x1, y1, x2 and y2, of which the last two are just outside. None for a tag."""
    outline: Callable[[], np.ndarray] | None = None
    """Returns bool [height, width]. It is drawn only when it is needed."""
    in_shares: bool = False
    """Whether coordinates are shares of the image's width and height, and not pixels."""
    polygon: Sequence[float] = ()
    """x and y of each corner of an outline that cannot be drawn without the image's size."""


class AnnotatedImage(NamedTuple):
    """An image that an annotator has looked at."""

    name: str
    """Its path or its file name, as the annotation has it. The suffix may be missing."""
    size: tuple[int, int] | None
    """Its width and height, if the annotation states them."""
    shapes: Sequence[Drawn]
    labels: Sequence[str]
    """All that were looked for. Those without a shape are absent."""
    place: str
    """The file, and the place in it, for an error to name."""
    checksum: str = ""
    """Of the file, if an `outline` is drawn from it. Nothing else here shows that one changed."""
