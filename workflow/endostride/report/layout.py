"""Fits a table to a width: by smaller type, then by breaking its cells, then by splitting it."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from endostride.report.latex import text_width
from endostride.report.table import Table

Lines = tuple[str, ...]
_SIZES = ((9, 5), (8, 3), (7, 3))
"""Of the type, and of the space on each side of a cell, in points."""
_LEAST_SHARE_OF_LABELS = 0.3
_PHRASE = re.compile(r"\[[^\[\]]{1,20}\]|\(p . \S+\)|[±−…Δ] \S+|\S+")
"""What is best not broken: an interval, a p-value, a sign with what follows it, or a word."""


class Block(NamedTuple):
    """The first column, with as many of the others as fit beside it."""

    header: list[Lines]
    rows: list[list[Lines]]
    """As `Table.sections`, one after another."""


class Layout(NamedTuple):
    size: int
    padding: int
    blocks: list[Block]

    def height(self, row: int | None) -> float:
        """In points, over all blocks. None stands for the header."""
        cells = (block.header if row is None else block.rows[row] for block in self.blocks)
        return sum(max(map(len, each)) for each in cells) * (self.size + 2)


@lru_cache(100_000)
def _wrapped(text: str, limit: float, size: int) -> Lines:
    lines: list[str] = []
    for paragraph in text.split("\n"):
        lines.append("")
        for phrase in _PHRASE.findall(paragraph):
            fits = text_width(phrase, size) <= limit
            for word in [phrase] if fits else _pieces(phrase, limit, size):
                joined = f"{lines[-1]} {word}".strip()
                if lines[-1] and text_width(joined, size) > limit:
                    lines.append(word)
                else:
                    lines[-1] = joined
    return tuple(lines)


def _pieces(phrase: str, limit: float, size: int) -> Iterator[str]:
    for word in phrase.split():
        piece, width = "", 0.0
        for character in word:
            if (width := width + text_width(character, size)) > limit and piece:
                yield piece
                piece, width = "", text_width(character, size)
            piece += character
        yield piece


def _width(cells: Sequence[str], limit: float, size: int) -> float:
    return max(text_width(line, size) for cell in cells for line in _wrapped(cell, limit, size))


def _narrowest(cells: Sequence[str], size: int, most: float) -> float:
    phrases = (phrase for cell in cells for phrase in _PHRASE.findall(cell))
    return min(most, max((text_width(phrase, size) for phrase in phrases), default=0))


def lay_out(table: Table, width: float) -> Layout:
    """`width` is in points."""
    rows = [row for section in table.sections for row in section]
    whole = [table.header, *([" ".join(c.split()) for c in r] for r in rows if _is_whole(table, r))]
    columns = list(zip(*whole, strict=True))
    for size, padding in _SIZES:
        natural = [_width(cells, width, size) for cells in columns]
        if sum(natural) + 2 * padding * (len(columns) - 1) <= width:
            break
    least = [_narrowest(cells, size, 0.45 * width) for cells in columns]
    least[0] = min(natural[0], max(least[0], _LEAST_SHARE_OF_LABELS * width))
    blocks = []
    for chosen in _side_by_side(least, width, 2 * padding):
        room = width - 2 * padding * (len(chosen) - 1)
        limits = _limits({n: columns[n] for n in chosen}, natural, least, room, size)
        # A subheading is in italics, which are wider.
        spans = {1: [0.92 * width], 2: [limits[0], width - limits[0] - 2 * padding]}
        header, *lines = (
            [_wrapped(row[n], limit, size) for n, limit in limits.items()]
            if _is_whole(table, row)
            else [_wrapped(*each, size) for each in zip(row, spans[len(row)], strict=True)]
            for row in (table.header, *rows)
        )
        blocks.append(Block(header, lines))
    return Layout(size, padding, blocks)


def _is_whole(table: Table, row: Sequence[str]) -> bool:
    return len(row) == len(table.header)


def _side_by_side(least: Sequence[float], width: float, gap: float) -> list[list[int]]:
    """The columns of each block: as few blocks as can be, and of about one size."""

    def packed(most: int) -> list[list[int]]:
        blocks = [[0]]
        for column in range(1, len(least)):
            needed = sum(least[n] + gap for n in blocks[-1]) + least[column]
            if blocks[-1][1:] and (needed > width or len(blocks[-1]) > most):
                blocks.append([0])
            blocks[-1].append(column)
        return blocks

    fewest = len(packed(len(least)))
    return next(each for each in map(packed, range(1, len(least) + 1)) if len(each) == fewest)


def _limits(
    columns: dict[int, Sequence[str]],
    natural: Sequence[float],
    least: Sequence[float],
    room: float,
    size: int,
) -> dict[int, float]:
    """Narrows whichever column then adds the fewest lines for the width that it saves."""
    limits = {n: natural[n] for n in columns}

    def lines(limits: dict[int, float]) -> int:
        counts = (
            [len(_wrapped(c, limits[n], size)) for c in cells] for n, cells in columns.items()
        )
        return sum(map(max, zip(*counts, strict=True)))

    while sum(limits.values()) > room:
        narrower = {
            n: _width(columns[n], max(least[n], limit - 1), size)
            for n, limit in limits.items()
            if limit > least[n]
        }
        now = lines(limits)
        costs = {
            n: (lines(limits | {n: limit}) - now + 0.01) / (limits[n] - limit)
            for n, limit in narrower.items()
        }
        cheapest = min(costs, key=costs.__getitem__)
        limits[cheapest] = narrower[cheapest]
    return limits
