"""Reads one outline file as a data set's options say, and gives it its frame's turn.

A *value* is a grey level, a palette index or a colour in such a file. A frame's *turn* is what
makes it upright: an EXIF tag, or a video's display rotation.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from endostride.datasets.markings import UNNAMED, Marking
from endostride.errors import StudyError, listed
from endostride.formats.sheets import column_name

if TYPE_CHECKING:
    from endostride.data.orientation import Orientation
    from endostride.datasets.outline_files import OutlineOptions

BACKGROUND = "background"


def parsed_value(value: str) -> int | tuple[int, int, int]:
    """Returns the number or the colour in a value as the options keep it: digits, or #rrggbb."""
    if value.isdecimal():
        return int(value)
    red, green, blue = bytes.fromhex(value[1:])
    return red, green, blue


class OutlineReader:
    """Reads single outline files as the options say."""

    def __init__(self, options: OutlineOptions, warnings: list[str]) -> None:
        """What is doubtful in a file is added to `warnings`."""
        self._options = options
        self._warnings = warnings
        names = map(column_name, options.outline_values or ())
        self.named = [name for name in dict.fromkeys(names) if name != BACKGROUND]
        """The labels that `outline_values` names."""

    def labels(self) -> list[str]:
        """Returns the labels that the files hold."""
        if not self._options.outlines:
            return []
        return self.named or [UNNAMED]

    @property
    def settings(self) -> str:
        """Returns a text that changes with the options that say how a file is read."""
        is_upright = self._options.outlines_are == "upright"
        return json.dumps([self._options.outline_values, is_upright], sort_keys=True)

    def read(
        self, file: Path, columns: Sequence[str], size: tuple[int, int], turn: Orientation, of: str
    ) -> dict[str, Marking]:
        """Returns the upright outline of each of the `columns` that the file holds.

        The frame has the upright `size` and the `turn`. `of` names it in an error.
        """
        from endostride.data.outline_images import OutlineImage

        labels = self.named or list(columns)
        wanted = [column for column in columns if column in labels]
        if not wanted:
            return {}
        image = OutlineImage(file)
        if self.named:
            fix = "Add it to outline_values, under its label or under background."
            numbers = image.label_numbers(self._meanings(), fix)
        elif len(columns) > 1:
            fix = (
                f"The labels {listed(columns)} are taken to have the values 1 to {len(columns)}. "
                "Give each label's value in outline_values."
            )
            numbers = image.label_numbers({n: n for n in range(1, len(columns) + 1)}, fix)
        else:
            numbers = image.foreground()

        height, width = numbers.shape
        if not image.has_own_turn and self._needs_turning((width, height), size, turn):
            numbers = turn.apply(numbers)
        if numbers.shape != (size[1], size[0]):
            raise StudyError(
                f"{file} has {width} x {height} pixels, and {of} has {size[0]} x {size[1]}. Save "
                "the outline at that size: of the whole frame, before any crop."
            )
        outlines = {column: numbers == labels.index(column) + 1 for column in wanted}
        return {
            column: Marking(outline=outline) if outline.any() else Marking()
            for column, outline in outlines.items()
        }

    def _meanings(self) -> dict[int | tuple[int, int, int], int]:
        """Returns the number of each value's label, from 1. The background has 0."""
        numbers = {name: number for number, name in enumerate([BACKGROUND, *self.named])}
        return {
            parsed_value(value): numbers[column_name(label)]
            for label, values in (self._options.outline_values or {}).items()
            for value in values
        }

    def _needs_turning(
        self, own: tuple[int, int], size: tuple[int, int], turn: Orientation
    ) -> bool:
        """Tells whether an outline of the size `own` was drawn on the frame's stored pixels."""
        if not any(turn):
            return False
        if turn.transposed and size[0] != size[1]:
            return own != size
        warning = (
            f"Some frames are stored turned or mirrored, and the shape of their outlines in "
            f"{self._options.outlines} does not tell how those are. They get their frame's turn. "
            "Look at the contact sheet, and give the data set outlines_are: as_stored if they "
            "fit, or else upright."
        )
        if self._options.outlines_are is None and warning not in self._warnings:
            self._warnings.append(warning)
        return self._options.outlines_are != "upright"
