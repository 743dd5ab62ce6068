"""Fits a table to a width: by smaller type, then by breaking its cells, then by splitting it.

A table that is split becomes several blocks, one below another, which each repeat the first column.
All lengths are in points. A column's natural width is that of its cells without further breaks, and
its limit is the width at which they are broken.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from endostride.report.latex import text_width
from endostride.report.table import Table

Lines = tuple[str, ...]
"""One cell's text, broken into lines."""
LEADING = 2
"""How much higher a line is than its type."""
_SIZES_AND_PADDINGS = ((9, 5), (8, 3), (7, 3))
"""The sizes of type to try, each with the space on either side of a cell."""
_LEAST_SHARE_OF_LABELS = 0.3
"""The first column is not narrowed below this share of the table's width."""
_MOST_SHARE_OF_A_PHRASE = 0.45
"""A phrase that takes more than this share of the table's width may be broken."""
_SHARE_OF_A_SUBHEADING = 0.92
"""A subheading gets less than the whole width, since its italics are wider than is measured."""
_PHRASE = re.compile(r"\[[^\[\]]{1,20}\]|\(p . \S+\)|[±−…Δ] \S+|\S+")
"""What is best not broken: an interval, a p-value, a sign with what follows it, or a word."""


class Block(NamedTuple):
    """The first column, with as many of the others as fit beside it."""

    header: list[Lines]
    rows: list[list[Lines]]
    """The rows of all `Table.sections`, one after another."""


class Layout(NamedTuple):
    """A table as it is to be set."""

    size: int
    """The size of the type."""
    padding: int
    """The space on either side of a cell."""
    blocks: list[Block]

    def height(self, row: int | None) -> float:
        """Returns the height of a row, summed over all blocks. None stands for the header."""
        lines = 0
        for block in self.blocks:
            cells = block.header if row is None else block.rows[row]
            lines += max(map(len, cells))
        return lines * (self.size + LEADING)


def lay_out(table: Table, width: float) -> Layout:
    """Returns the layout of `table` within `width` points."""
    rows = [row for section in table.sections for row in section]
    columns = _columns(table.header, rows)
    # The largest type at which the natural widths fit, or else the smallest.
    for size, padding in _SIZES_AND_PADDINGS:
        gap = 2 * padding
        natural = [_width(cells, width, size) for cells in columns]
        if sum(natural) + gap * (len(columns) - 1) <= width:
            break
    least = [_narrowest(cells, size, _MOST_SHARE_OF_A_PHRASE * width) for cells in columns]
    least[0] = min(natural[0], max(least[0], _LEAST_SHARE_OF_LABELS * width))

    blocks = []
    for chosen in _columns_by_block(least, width, gap):
        room = width - gap * (len(chosen) - 1)
        limits = _limits({column: columns[column] for column in chosen}, natural, least, room, size)
        header, *body = (
            _wrapped_row(row, len(columns), limits, width, gap, size)
            for row in (table.header, *rows)
        )
        blocks.append(Block(header, body))
    return Layout(size, padding, blocks)


def _columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Returns each column's heading and cells. Rows with a cell that spans others are left out."""
    whole_rows = [
        [" ".join(cell.split()) for cell in row] for row in rows if len(row) == len(header)
    ]
    return list(zip(header, *whole_rows, strict=True))


def _wrapped_row(
    row: Sequence[str],
    column_count: int,
    limits: dict[int, float],
    width: float,
    gap: float,
    size: int,
) -> list[Lines]:
    """Returns a row's cells in the block whose columns have these `limits`."""
    if len(row) == column_count:
        return [_wrapped(row[column], limit, size) for column, limit in limits.items()]
    if len(row) == 1:
        return [_wrapped(row[0], _SHARE_OF_A_SUBHEADING * width, size)]
    label, spanning = row
    return [_wrapped(label, limits[0], size), _wrapped(spanning, width - limits[0] - gap, size)]


@lru_cache(100_000)
def _wrapped(text: str, limit: float, size: int) -> Lines:
    """Breaks `text` into lines no wider than `limit`, between phrases where it can."""
    lines: list[str] = []
    for paragraph in text.split("\n"):
        lines.append("")
        for phrase in _PHRASE.findall(paragraph):
            for piece in _pieces(phrase, limit, size):
                joined = f"{lines[-1]} {piece}".strip()
                if lines[-1] and text_width(joined, size) > limit:
                    lines.append(piece)
                else:
                    lines[-1] = joined
    return tuple(lines)


def _pieces(phrase: str, limit: float, size: int) -> Iterator[str]:
    """Yields the phrase if it fits. Otherwise it yields its words, cut wherever they must be."""
    if text_width(phrase, size) <= limit:
        yield phrase
        return
    for word in phrase.split():
        piece = ""
        width = 0.0
        for character in word:
            character_width = text_width(character, size)
            if piece and width + character_width > limit:
                yield piece
                piece = ""
                width = 0.0
            piece += character
            width += character_width
        yield piece


def _width(cells: Sequence[str], limit: float, size: int) -> float:
    """Returns the width of the widest line, once the `cells` are broken at `limit`."""
    return max(text_width(line, size) for cell in cells for line in _wrapped(cell, limit, size))


def _narrowest(cells: Sequence[str], size: int, most: float) -> float:
    """Returns the least width that breaks no phrase of the `cells`, or `most` if that is less."""
    phrases = (phrase for cell in cells for phrase in _PHRASE.findall(cell))
    return min(most, max((text_width(phrase, size) for phrase in phrases), default=0))


def _columns_by_block(least: Sequence[float], width: float, gap: float) -> list[list[int]]:
    """Returns the columns of each block: as few blocks as can be, and of about one size.

    `least` is each column's least width, and `gap` the space between two columns.
    """

    def packed(most: int) -> list[list[int]]:
        """Fills one block after another, with at most `most` columns beside the first."""
        blocks = [[0]]
        for column in range(1, len(least)):
            block = blocks[-1]
            needed = sum(least[taken] + gap for taken in block) + least[column]
            if len(block) > 1 and (needed > width or len(block) > most):
                blocks.append([0])
            blocks[-1].append(column)
        return blocks

    fewest = len(packed(len(least)))
    packings = (packed(most) for most in range(1, len(least) + 1))
    return next(blocks for blocks in packings if len(blocks) == fewest)


def _limits(
    columns: dict[int, Sequence[str]],
    natural: Sequence[float],
    least: Sequence[float],
    room: float,
    size: int,
) -> dict[int, float]:
    """Returns a limit for each of one block's `columns`, such that together they fit in `room`.

    Step by step, it narrows whichever column adds the fewest lines for the width that it saves.
    """

    def count_lines(limits: dict[int, float]) -> int:
        by_column = (
            [len(_wrapped(cell, limits[column], size)) for cell in cells]
            for column, cells in columns.items()
        )
        return sum(max(row) for row in zip(*by_column, strict=True))

    limits = {column: natural[column] for column in columns}
    while sum(limits.values()) > room:
        narrower = {
            column: _width(columns[column], max(least[column], limit - 1), size)
            for column, limit in limits.items()
            if limit > least[column]
        }
        lines_now = count_lines(limits)
        costs = {}
        for column, limit in narrower.items():
            added_lines = count_lines(limits | {column: limit}) - lines_now
            saved_width = limits[column] - limit
            # Of steps that add no line, the small constant favours the one that saves the most.
            costs[column] = (added_lines + 0.01) / saved_width
        cheapest = min(costs, key=costs.__getitem__)
        limits[cheapest] = narrower[cheapest]
    return limits
