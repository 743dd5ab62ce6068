"""Measures a recording's traits: what its files leave open to more than one reading.

A reading is a choice of where the clock starts, of the colour matrix, and of the bit depth.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from endostride.config.base import Record
from endostride.config.reading import LEAST_BITS, MOST_BITS, Reading

Runs = tuple[tuple[int, int, int], ...]
"""Rising whole numbers, as the start, stop and step of each range of them."""
Marks = dict[str, str | int]
"""The settings in which a reading differs from the plain one, by name.

The plain reading counts time from the first picture, takes video without a tag as BT.601, and
scales each folder by its own brightest pixel. Marks enter the name of a frame store, so a
recording that every reading shows alike has one name.
"""


class Traits(Record):
    """The facts about a recording that decide which readings of it differ."""

    late: float = 0.0
    """Seconds on a player's clock before the first picture."""
    has_matrix: bool = False
    """Whether its colours are turned into RGB by a matrix."""
    matrix: str | None = None
    """The colour matrix that the file names."""
    is_hd: bool = False
    images: int = 0
    """How many a folder or a stack has. 0 for a video file."""
    bits: int | None = None
    """The depth that holds the brightest pixel, for images of whole numbers deeper than 8 bits."""
    file_numbers: Runs = ()
    """The numbers in the images' names."""

    @property
    def plain_matrix(self) -> str:
        """Returns the plain reading's colour matrix: the file's own, or else BT.601."""
        return self.matrix or "bt601"

    def marks(self, reading: Reading) -> Marks:
        """Returns the settings of `reading` that change this recording from its plain reading."""
        marks: Marks = {}
        if self.late and reading.times_from != "first_picture":
            marks["times_from"] = "player"
        matrix = reading.matrix_for(self.matrix, self.is_hd)
        if self.has_matrix and matrix != self.plain_matrix:
            marks["colour_matrix"] = matrix
        if self.bits and isinstance(reading.bit_depth, int) and reading.bit_depth != self.bits:
            marks["bit_depth"] = reading.bit_depth
        return marks


def possible_marks(traits: Traits | None) -> list[Marks]:
    """Returns the marks of every reading of a recording, or of any if its `traits` are unknown."""
    clocks: list[Marks] = [{}]
    matrices: list[Marks] = [{}]
    depths: list[Marks] = []
    if traits is None or traits.late:
        clocks.append({"times_from": "player"})
    if traits is None or traits.has_matrix:
        matrices += [{"colour_matrix": name} for name in ("bt709", "bt601", "bt2020")]
    if traits is None or traits.bits:
        depths += [{"bit_depth": bits} for bits in range(LEAST_BITS, MOST_BITS + 1)]
    return [clock | matrix for clock, matrix in product(clocks, matrices)] + depths


def measure_traits(path: Path) -> Traits:
    """Returns the traits of a video file or a series of images.

    It decodes at most one frame; or every frame, if they are images of more than 8 bits.
    """
    from endostride.data.folders import numbers_in
    from endostride.data.image_series import ImageSeries, is_series
    from endostride.data.video_files import first_frame

    if not is_series(path):
        first = first_frame(path)
        return Traits(
            late=first.time, has_matrix=first.has_matrix, matrix=first.matrix, is_hd=first.is_hd
        )
    series = ImageSeries(path)
    has_stacks = len(series) != len(series.names)
    numbers = None if has_stacks else numbers_in(series.names)
    return Traits(
        images=len(series),
        bits=None if series.own_bits == 1 else series.own_bits,
        file_numbers=as_runs(numbers or []),
    )


def as_runs(numbers: Sequence[int]) -> Runs:
    """Returns rising numbers as ranges with even steps, which is far shorter to store."""
    runs: list[range] = []
    for number in numbers:
        last = runs[-1] if runs else range(0)
        if len(last) == 1:
            runs[-1] = range(last.start, number + 1, number - last.start)
        elif last and number == last[-1] + last.step:
            runs[-1] = range(last.start, number + 1, last.step)
        else:
            runs.append(range(number, number + 1))
    return tuple((run.start, run.stop, run.step) for run in runs)


def numbers_of(runs: Runs) -> list[int]:
    """Returns all the numbers in `runs`, and so undoes `as_runs`."""
    return [number for run in runs for number in range(*run)]
