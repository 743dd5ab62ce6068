"""Finds misspelt headings in a video sheet, where ignoring the column could do harm.

Ignoring "patient_id" would let a patient into two splits. Ignoring "maks" would leave a patient's
name in the frames.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance.OSA import distance

from endostride.config.picture import parse_ranges, parse_rectangles
from endostride.config.reading import READING_COLUMNS
from endostride.formats.sheets import Row

OPTIONAL = ("patient", "site", "split", "fps", "crop", "mask", "exclude", *READING_COLUMNS)
_OTHER_SPELLINGS = {"color_matrix": "colour_matrix", "bitdepth": "bit_depth"}


class _Hiding(NamedTuple):
    """A column that keeps a part of a video out of the study."""

    stem: str
    """What the forms of its name begin with."""
    parse: Callable[[str], object]
    keywords: tuple[str, ...] = ()
    """What its cells may hold besides what `parse` reads."""


_HIDING = {
    "mask": _Hiding("mask", parse_rectangles),
    "crop": _Hiding("crop", parse_rectangles, keywords=("auto",)),
    "exclude": _Hiding("exclu", parse_ranges),
}
_OTHER_WORDS = ("task", "mark", "mass", "mast", "drop", "prop", "crp")
"""These are one letter away from a name in `_HIDING`, but are words of their own."""


def near_misses(columns: Sequence[str], rows: Sequence[Row]) -> Iterator[str]:
    """Yields a message for each column that seems to be a misspelling of an optional one.

    The message continues a sentence that begins with the sheet's name.
    """
    for column in dict.fromkeys(columns):
        if column in OPTIONAL:
            continue
        meant = (
            _name_without_ending(column, columns)
            or _OTHER_SPELLINGS.get(column)
            or _hiding_name(column, rows)
        )
        if meant:
            what = f"a column '{column}'" if column else "a column without a heading"
            yield f"has {what}, which would be ignored. Rename it to '{meant}'."


def _name_without_ending(column: str, columns: Sequence[str]) -> str | None:
    """Returns the optional column that the sheet lacks, if `column` only adds an ending to it."""
    for name in OPTIONAL:
        if name not in columns and column in (f"{name}s", f"{name}_id", f"{name}id"):
            return name
    return None


def _hiding_name(column: str, rows: Sequence[Row]) -> str | None:
    """Returns the name in `_HIDING` that `column` seems to mean, by its heading or its cells."""
    word = re.sub("[^a-z]", "", column)
    cells = list(filter(None, (row.text(column) for row in rows)))
    for name, hiding in _HIDING.items():
        typos = distance(word, name)
        is_inflected = re.fullmatch(f"{hiding.stem}(p?ed|p?ing|d(es?|ed|ing)|sions?|s)?", word)
        if word not in _OTHER_WORDS and (typos <= 1 or is_inflected):
            return name
        # A heading that is only somewhat like the name, or is missing, needs a cell that fits.
        is_alike = hiding.stem in word or typos <= 2 or not column
        if is_alike and any(_fits(hiding, cell) for cell in cells):
            return name
    return None


def _fits(hiding: _Hiding, cell: str) -> bool:
    """Tells whether `cell` would be a valid entry in that column."""
    if cell.lower() in hiding.keywords:
        return True
    try:
        return bool(hiding.parse(cell))
    except ValueError:
        return False
