"""What to keep of a recording: a crop, masks and excluded times."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from endostride.config.base import Record, lower_case

Rectangle = tuple[int, int, int, int]
"""x1, y1, x2, y2 in the pixels of the upright frame; x2 and y2 are just outside."""
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?))|(\d+(?:[.,]\d+)?)")


def parse_seconds(text: str) -> float | None:
    """From a number of seconds, mm:ss or hh:mm:ss."""
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hours, minutes, seconds, plain = (float(part.replace(",", ".")) for part in match.groups("0"))
    if hours >= 24 and not seconds:  # A spreadsheet makes 25:30:00 of a typed 25:30.
        return 60 * hours + minutes
    return 3600 * hours + 60 * minutes + seconds + plain


def parse_rectangles(value: Any) -> tuple[Rectangle, ...]:
    """Groups of four numbers, in a list or in text, with any separators."""
    text = str(value or "")
    numbers = [int(number[:9]) for number in re.findall(r"\d+", text)]
    boxes = tuple(zip(*(numbers[i::4] for i in range(4)), strict=False))
    if (
        re.search(r"[^\d\s,;|()\[\]]", text)
        or len(numbers) % 4
        or any(b[0] >= b[2] or b[1] >= b[3] for b in boxes)
    ):
        raise ValueError("write whole pixels as x1 y1 x2 y2, with x1 below x2 and y1 below y2")
    return boxes


def parse_crop(value: Any) -> Any:
    if lower_case(value) in (None, "auto"):
        return lower_case(value)
    if len(boxes := parse_rectangles(value)) != 1:
        raise ValueError("write auto, or one rectangle as x1 y1 x2 y2")
    return boxes[0]


def parse_ranges(text: str) -> tuple[tuple[float, float | None], ...]:
    """Such as "0-12; 5:30-end". None stands for the end."""
    ranges = []
    for part in filter(str.strip, re.split("[;|]", text.lower())):
        first, _, last = (each.strip() for each in part.replace("–", "-").partition("-"))
        start, stop = parse_seconds(first), math.inf if last == "end" else parse_seconds(last)
        if start is None or stop is None or stop <= start:
            raise ValueError("write ranges such as 0-12; 5:30-end, in seconds or mm:ss")
        ranges.append((start, None if last == "end" else stop))
    return tuple(ranges)


Crop = Annotated[Rectangle | Literal["auto"] | None, BeforeValidator(parse_crop)]
Masks = Annotated[tuple[Rectangle, ...], BeforeValidator(parse_rectangles)]


class Picture(Record):
    crop: Crop = None
    mask: Masks = ()
    exclude: tuple[tuple[float, float | None], ...] = ()

    def with_own(self, own: "Picture") -> "Picture":
        """Returns these settings, with those of one video on top: its crop replaces this one, and
        its masks and excluded times are added."""
        return Picture(
            crop=own.crop or self.crop,
            mask=(*self.mask, *own.mask),
            exclude=(*self.exclude, *own.exclude),
        )

    def excludes(self, time: float) -> bool:
        tick = 1e-3  # Some containers keep times in whole milliseconds.
        return any(start <= time + tick < (stop or math.inf) for start, stop in self.exclude)
