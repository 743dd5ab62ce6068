"""Turns numbers and lists into English."""

import re
from collections.abc import Iterable
from typing import Any


def capital(text: str) -> str:
    """Returns the text with its first letter in upper case, and the rest as it is."""
    return text[:1].upper() + text[1:]


def counted(count: float, noun: str) -> str:
    """Returns a count with its noun, such as "1 video" or "1,200 videos"."""
    if count == 1:
        return f"1 {noun}"
    amount = f"{int(count):,}" if count == int(count) else f"{count:g}"
    return f"{amount} {noun}{'es' if noun.endswith(('x', 'ss')) else 's'}"


def counted_range(counts: Iterable[int], noun: str) -> str:
    """Returns the range of `counts`, such as "11 to 13 patients", or "13 patients" if all agree."""
    ordered = sorted(set(counts)) or [0]
    most = counted(ordered[-1], noun)
    return most if len(ordered) == 1 else f"{ordered[0]:,} to {most}"


def joined(items: Iterable[Any], word: str = "and") -> str:
    """Returns the items as an English list, such as "a, b and c". There must be at least one."""
    *first, last = (f"{item:g}" if isinstance(item, float) else str(item) for item in items)
    return f"{', '.join(first)} {word} {last}" if first else last


def about_images(note: str) -> str:
    """Rewords what a probe or a metric says about clips, for samples that are still images."""
    return re.sub(r"\bclip(?=s?\b)", "image", re.sub(r"\ba clip\b", "an image", note))


def spacing(value: int | str) -> str:
    """Returns a stride or a hop with its unit, such as "30 frames" or "0.5 s"."""
    return counted(value, "frame") if isinstance(value, int) else f"{value.removesuffix('s')} s"
