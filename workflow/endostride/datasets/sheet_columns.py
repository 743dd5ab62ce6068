"""Columns of a video sheet that would be passed over, where that could do harm."""

import re
from collections.abc import Callable, Iterator, Sequence

from rapidfuzz.distance.OSA import distance

from endostride.config.picture import parse_ranges, parse_rectangles
from endostride.config.reading import READING_COLUMNS
from endostride.formats.sheets import Row

OPTIONAL = ("patient", "site", "split", "fps", "crop", "mask", "exclude", *READING_COLUMNS)
_OTHER_SPELLINGS = {"color_matrix": "colour_matrix", "bitdepth": "bit_depth"}
_HIDING: dict[str, tuple[str, Callable[[str], object]]] = {
    "mask": ("mask", parse_rectangles),
    "crop": ("crop", parse_rectangles),
    "exclude": ("exclu", parse_ranges),
}
"""Each with the stem of its name, and what reads its cells."""
_OTHER_WORDS = ("task", "mark", "mass", "mast", "drop", "prop", "crp")


def near_misses(columns: Sequence[str], rows: Sequence[Row]) -> Iterator[str]:
    """patient_id would let a patient into two splits, and maks a patient's name into the frames."""
    for column in (name for name in dict.fromkeys(columns) if name not in OPTIONAL):
        cells = [cell for row in rows if (cell := row.text(column))]
        meant = (
            w for w in OPTIONAL if w not in columns and column in (f"{w}s", f"{w}_id", f"{w}id")
        )
        if wanted := next(meant, None) or _OTHER_SPELLINGS.get(column) or _hiding(column, cells):
            what = f"a column '{column}'" if column else "a column without a heading"
            yield f"has {what}, which would be ignored. Rename it to '{wanted}'."


def _hiding(column: str, cells: Sequence[str]) -> str | None:
    word = re.sub("[^a-z]", "", column)
    for wanted, (stem, parse) in _HIDING.items():
        slips = distance(word, wanted)
        is_a_form = re.fullmatch(f"{stem}(p?ed|p?ing|d(es?|ed|ing)|sions?|s)?", word)
        if word not in _OTHER_WORDS and (slips <= 1 or is_a_form):
            return wanted
        is_alike = stem in word or slips <= 2 or not column
        if is_alike and any(
            _reads(parse, cell) or (wanted, cell.lower()) == ("crop", "auto") for cell in cells
        ):
            return wanted
    return None


def _reads(parse: Callable[[str], object], cell: str) -> bool:
    try:
        return bool(parse(cell))
    except ValueError:
        return False
