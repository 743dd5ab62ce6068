"""Tells whether labels count a folder's images from 0, or give the numbers in their names."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise

from endostride.config.base import Record

_UNLIKELY = 0.05
"""Below this chance, labels are not taken to meet the numbers in the names by luck."""


class Fit(Record):
    """How the frames in one folder's labels fit its images."""

    labelled: int
    """How many different frames the labels give."""
    without_file: int
    """How many of those are in no image's name."""
    fits_positions: bool
    """Whether every labelled frame is below the number of images."""
    has_zero: bool
    """Whether frame 0 is labelled."""
    counts_from_one: bool
    """Whether the names are 1, 2, 3 and so on."""
    shows_positions: bool
    """Whether the labels leave no doubt that they count from 0."""
    chance: float
    """The chance that labels which count from 0 meet as many of the names' numbers by luck."""


def fit_of(frames: Collection[int], file_numbers: Sequence[int]) -> Fit:
    """Returns how the labelled `frames` fit the ascending numbers in the images' names."""
    named = set(frames).intersection(file_numbers)
    count = len(file_numbers)
    fits_positions = max(frames) < count
    labels_every_image = len(frames) == count
    ends_before_the_names = max(frames) < file_numbers[0]
    # Labels come in stretches, which would meet a stretch of names without any luck.
    step = min(after - before for before, after in pairwise(file_numbers))
    return Fit(
        labelled=len(frames),
        without_file=len(frames) - len(named),
        fits_positions=fits_positions,
        has_zero=0 in frames,
        counts_from_one=(file_numbers[0], file_numbers[-1]) == (1, count),
        shows_positions=fits_positions and (labels_every_image or ends_before_the_names),
        chance=(1 / step) ** len(named - {0}),
    )


def likely_numbering(fits: Collection[Fit]) -> str | None:
    """Returns "position" or "file_name" for a data set's folders; None if neither fits them."""
    fits_names = not any(fit.without_file for fit in fits)
    if not all(fit.fits_positions for fit in fits):
        return "file_name" if fits_names else None
    chance = math.prod(fit.chance for fit in fits)
    return "file_name" if fits_names and chance < _UNLIKELY else "position"


def surely_by_position(fits: Collection[Fit]) -> bool:
    """Tells whether the labels of every folder leave no doubt that they count from 0."""
    has_zero = any(fit.has_zero for fit in fits)
    return all(fit.shows_positions or (fit.counts_from_one and has_zero) for fit in fits)
