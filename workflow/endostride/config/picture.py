"""Reads what a user wants to keep of a recording: a crop, masks and excluded times."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from endostride.config.base import Record, lower_case

Rectangle = tuple[int, int, int, int]
"""x1, y1, x2, y2 in the pixels of the upright frame; x2 and y2 are just outside."""
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?))|(\d+(?:[.,]\d+)?)")
"""Its groups are hours, minutes and seconds; or else a plain number of seconds."""
_MOST_DIGITS = 9
_TICK_SECONDS = 1e-3
"""Some containers keep times in whole milliseconds."""


def parse_seconds(text: str) -> float | None:
    """Returns the seconds in a plain number, mm:ss or hh:mm:ss. For other text it is None."""
    match = _CLOCK.fullmatch(text)
    if not match:
        return None
    hours, minutes, seconds, plain = (float(part.replace(",", ".")) for part in match.groups("0"))
    if hours >= 24 and not seconds:  # A spreadsheet makes 25:30:00 of a typed 25:30.
        return 60 * hours + minutes
    return 3600 * hours + 60 * minutes + seconds + plain


def parse_rectangles(value: Any) -> tuple[Rectangle, ...]:
    """Returns a rectangle for each four whole numbers, in a list or in text."""
    text = str(value or "")
    numbers = [int(number[:_MOST_DIGITS]) for number in re.findall(r"\d+", text)]
    boxes = tuple(zip(numbers[0::4], numbers[1::4], numbers[2::4], numbers[3::4], strict=False))
    has_other_characters = re.search(r"[^\d\s,;|()\[\]]", text)
    has_empty_box = any(x1 >= x2 or y1 >= y2 for x1, y1, x2, y2 in boxes)
    if has_other_characters or len(numbers) % 4 or has_empty_box:
        raise ValueError("write whole pixels as x1 y1 x2 y2, with x1 below x2 and y1 below y2")
    return boxes


def parse_crop(value: Any) -> Any:
    """Returns None, "auto" or one rectangle. Raises ValueError for anything else."""
    if lower_case(value) in (None, "auto"):
        return lower_case(value)
    boxes = parse_rectangles(value)
    if len(boxes) != 1:
        raise ValueError("write auto, or one rectangle as x1 y1 x2 y2")
    return boxes[0]


def parse_ranges(text: str) -> tuple[tuple[float, float | None], ...]:
    """Returns the start and stop, in seconds, of each range in text such as "0-12; 5:30-end".

    A stop of None stands for the end.
    """
    ranges = []
    for part in filter(str.strip, re.split("[;|]", text.lower())):
        first, _, last = map(str.strip, part.replace("–", "-").partition("-"))
        start = parse_seconds(first)
        stop = math.inf if last == "end" else parse_seconds(last)
        if start is None or stop is None or stop <= start:
            raise ValueError("write ranges such as 0-12; 5:30-end, in seconds or mm:ss")
        ranges.append((start, None if last == "end" else stop))
    return tuple(ranges)


Crop = Annotated[Rectangle | Literal["auto"] | None, BeforeValidator(parse_crop)]
Masks = Annotated[tuple[Rectangle, ...], BeforeValidator(parse_rectangles)]


class Picture(Record):
    """The part of the frames to keep, the rectangles to hide, and the times to leave out."""

    crop: Crop = None
    mask: Masks = ()
    exclude: tuple[tuple[float, float | None], ...] = ()

    def with_own(self, own: "Picture") -> "Picture":
        """Returns these settings, with those of one video on top.

        Its crop replaces this one, and its masks and excluded times are added.
        """
        return Picture(
            crop=own.crop or self.crop,
            mask=(*self.mask, *own.mask),
            exclude=(*self.exclude, *own.exclude),
        )

    def excludes(self, time: float) -> bool:
        """Tells whether the frame at `time`, in seconds, is left out."""
        latest = time + _TICK_SECONDS
        return any(start <= latest < (stop or math.inf) for start, stop in self.exclude)
