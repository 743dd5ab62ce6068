"""The options that tell how to read a recording, where its files leave that open."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ValidationError

from endostride.config.base import AnyCase, Record, lower_case

LEAST_BITS = 8
MOST_BITS = 32
_CHOICES = {
    "times_from": "player or first_picture",
    "colour_matrix": "bt601, bt709, bt2020 or auto",
    "bit_depth": f"a number of bits from {LEAST_BITS} to {MOST_BITS}, or each",
    "frame_numbers": "position or file_name",
}
READING_COLUMNS = tuple(_CHOICES)


def _matrix_name(value: Any) -> Any:
    """Returns a colour matrix's name in one spelling: BT.709, Rec. 709 and 709 are all bt709."""
    found = re.fullmatch(r"(?:bt|rec)?[. -]*(\d+)", str(value).strip().lower())
    return f"bt{found[1]}" if found else lower_case(value)


def _bits(value: Any) -> Any:
    """Returns a bit depth as a number, or the word "each"."""
    text = str(value).strip().lower().removesuffix(".0")
    if text == "each":
        return text
    if not (text.isdecimal() and LEAST_BITS <= int(text) <= MOST_BITS):
        raise ValueError(f"write {_CHOICES['bit_depth']}")
    return int(text)


TimesFrom = Annotated[Literal["player", "first_picture"], AnyCase]
Matrix = Annotated[Literal["auto", "bt601", "bt709", "bt2020"], BeforeValidator(_matrix_name)]
BitDepth = Annotated[int | Literal["each"], BeforeValidator(_bits)]
FrameNumbers = Annotated[Literal["position", "file_name"], AnyCase]


class ReadingOptions(Record):
    """Options of a data set, and columns of a video sheet. None means that nothing is stated."""

    times_from: TimesFrom | None = None
    """Where 0 s is in a file whose picture starts late. By default, where a player has it."""
    colour_matrix: Matrix | None = None
    """The matrix of a video that names none. By default BT.709 for HD, and else BT.601."""
    bit_depth: BitDepth | None = None
    """The depth of images with more than 8 bits. With "each", a folder's brightest pixel tells."""
    frame_numbers: FrameNumbers | None = None
    """Whether the labels' frames count a folder's images from 0, or are in the images' names."""


class Reading(ReadingOptions):
    """How one recording is read."""

    overrides_tag: bool = False
    """Whether `colour_matrix` holds even if the file names another."""

    def matrix_for(self, tag: str | None, is_hd: bool) -> str:
        """Returns the colour matrix to use for a video whose file names `tag`."""
        stated = None if self.colour_matrix == "auto" else self.colour_matrix
        if stated and self.overrides_tag:
            return stated
        usual = "bt709" if is_hd else "bt601"
        return tag or stated or usual


def reading_of(options: object) -> Reading:
    """Returns what a data set's options state for all of its recordings."""
    return Reading(**{name: getattr(options, name, None) for name in READING_COLUMNS})


def with_cells(reading: Reading, cells: Mapping[str, object]) -> Reading:
    """Returns `reading` with what is stated for one recording. Cells that are None are skipped."""
    stated = {name: cell for name, cell in cells.items() if cell is not None}
    overrides_tag = reading.overrides_tag or "colour_matrix" in stated
    try:
        return Reading.model_validate(dict(reading) | stated | {"overrides_tag": overrides_tag})
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise ValueError(f"'{name}' is '{cells[name]}'. Write {_CHOICES[name]}.") from error
