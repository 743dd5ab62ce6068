"""What a user can state about recordings, where the files leave it open."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from endostride.config.base import AnyCase, Record, lower_case

LEAST_BITS, MOST_BITS = 8, 32


def _matrix_name(value: Any) -> Any:
    """BT.709, Rec. 709 and 709 all mean bt709."""
    found = re.fullmatch(r"(?:bt|rec)?[. -]*(\d+)", str(value).strip().lower())
    return f"bt{found[1]}" if found else lower_case(value)


def _bits(value: Any) -> Any:
    text = str(value).strip().lower().removesuffix(".0")
    if text == "each":
        return text
    if not (text.isdecimal() and LEAST_BITS <= int(text) <= MOST_BITS):
        raise ValueError(f"write a number of bits from {LEAST_BITS} to {MOST_BITS}, or each")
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
    """Of video that names none. By default BT.709 for HD, and BT.601 for anything smaller."""
    bit_depth: BitDepth | None = None
    """Of images with more than 8 bits. With "each", a folder's own brightest pixel decides."""
    frame_numbers: FrameNumbers | None = None
    """Whether the labels' frames count a folder's images from 0, or are in the images' names."""


class Reading(ReadingOptions):
    """How one recording is read."""

    overrides_tag: bool = False
    """Whether `colour_matrix` holds even if the file names another."""
