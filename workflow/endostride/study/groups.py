"""Sorts the values of one column of the video sheet, such as sex or age, into groups.

A cell is one video's value as it is written. A band is a range of numbers, such as "40 to 59". The
groups follow from the cells alone, and never from a score.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from itertools import count

from endostride.config.base import Record
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.sheets import as_number, class_key
from endostride.tasks.reading import known_cells

MISSING = "missing"
"""The group of the videos without a value."""
_MOST_NUMBERS_WITHOUT_BANDS = 6
_MOST_BANDS = 4
_ROUND_WIDTHS = (1, 2, 5)


class Grouping(Record):
    """The group of every video in one column."""

    column: str
    groups: tuple[str, ...]
    """In the order of the tables. MISSING is the last, whether or not any video is in it."""
    members: dict[str, dict[str, str]]
    """By data set and by video, its group. A video without a value is not listed."""
    has_bands: bool = False
    identifying: tuple[str, ...] = ()
    """The groups whose names might tell who a patient is."""

    def group_of(self, index: DatasetIndex, video: IndexedVideo) -> str:
        """Returns the group of one of the index's videos."""
        # The index puts the name of an external data set before those of its videos.
        name = video.name.removeprefix(f"{video.dataset}/") if video.dataset else video.name
        return self.members.get(video.dataset or index.name, {}).get(name, MISSING)

    def shown(self, group: str, may_identify: bool) -> str:
        """Returns the group's name; or its number, if the name must not be shown."""
        if may_identify or group not in self.identifying:
            return group
        return f"group {self.groups.index(group) + 1}"


def groups_of(cells: Iterable[str], may_band: bool = True) -> tuple[dict[str, str], bool]:
    """Returns the group of each cell that has a value, and whether numbers were put in bands.

    The cells come in the order of their groups: numbers from the lowest, and then words.
    """
    uses = Counter(cells)
    known = _with_a_value(uses)
    numbers = {cell: number for cell in known if (number := _as_amount(cell)) is not None}
    distinct = set(numbers.values())
    has_bands = may_band and len(distinct) > _MOST_NUMBERS_WITHOUT_BANDS
    names = _bands(distinct) if has_bands else {number: _written(number) for number in distinct}
    groups = {cell: names[numbers[cell]] for cell in sorted(numbers, key=numbers.__getitem__)}

    words = sorted(known - numbers.keys(), key=lambda word: (class_key(word), -uses[word], word))
    commonest_spelling: dict[str, str] = {}
    for word in words:
        groups[word] = commonest_spelling.setdefault(class_key(word), " ".join(word.split()))
    return groups, has_bands


def _with_a_value(cells: Collection[str]) -> set[str]:
    """Returns the cells that are neither empty nor a mark such as NA."""
    known = {cell for cell in known_cells(dict.fromkeys(cells, "")) if class_key(cell) != MISSING}
    # Among words, such as the kinds of sedation, "none" is an answer.
    if any(as_number(cell) is None for cell in known):
        known |= {cell for cell in cells if cell.lower() == "none"}
    return known


def _as_amount(cell: str) -> Decimal | None:
    """Returns the number in a cell. A code with a leading zero, such as 001, is none."""
    is_code = cell.isdigit() and len(cell) > 1 and cell.startswith("0")
    return None if is_code else as_number(cell)


def _written(number: Decimal) -> str:
    """Returns a number without an exponent, and without zeros at the end of its decimals."""
    text = f"{number:zf}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _bands(numbers: Collection[Decimal]) -> dict[Decimal, str]:
    """Returns each number's band, at the least round width that leaves few bands with a number."""
    are_whole = all(number == number.to_integral_value() for number in numbers)
    width = next(
        width
        for width in _round_widths(max(numbers) - min(numbers), are_whole)
        if len({math.floor(number / width) for number in numbers}) <= _MOST_BANDS
    )
    bands = {}
    for number in numbers:
        start = math.floor(number / width) * width
        end = _written(start + width - 1) if are_whole else f"under {_written(start + width)}"
        bands[number] = f"{_written(start)} to {end}"
    return bands


def _round_widths(spread: Decimal, are_whole: bool) -> Iterator[Decimal]:
    """Yields widths such as 1, 2, 5, 10 and 20 without end, from far below the numbers' spread."""
    least_exponent = 0 if are_whole else spread.adjusted() - 4
    for exponent in count(least_exponent):
        for digit in _ROUND_WIDTHS:
            yield Decimal(digit).scaleb(exponent)
