"""Errors that the user can act on."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

_DIGIT = re.compile(r"\d")
_MOST_ALIKE = 5
"""So many messages of one kind are still given one by one."""


class StudyError(Exception):
    """Names what is wrong, where, and the fix. Shown without a traceback."""


class DamagedFile(StudyError):
    """A stored file whose content is not what was written."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return (
            f"{self.path} cannot be read: {self.reason}. Restore it from a copy; or, if a study "
            "made it, delete it and run that study to have it made anew."
        )


def raise_all(problems: Sequence[str], limit: int = 30) -> None:
    """Raise every problem at once, a line each, so that they need not be found one by one."""
    if not problems:
        return
    lines = condensed(problems)
    if len(lines) > limit:
        lines = [*lines[:limit], f"... and {len(lines) - limit} more."]
    raise StudyError("\n".join(lines))


def condensed(messages: Iterable[str]) -> list[str]:
    """Returns the messages, of which many that differ only in numbers or in numbered names are
    given once, with a count."""
    distinct = list(dict.fromkeys(messages))
    groups: dict[tuple[str, ...], list[str]] = {}
    for message in distinct:
        shape = tuple("" if _DIGIT.search(word) else word for word in message.split(" "))
        groups.setdefault(shape, []).append(message)
    lines = {message: message for message in distinct}
    for first, *others in groups.values():
        if len(others) >= _MOST_ALIKE:
            lines[first] = f"{first} {len(others):,} more are like it: {_places(first, others)}."
            for message in others:
                del lines[message]
    return list(lines.values())


def _places(first: str, others: Sequence[str]) -> str:
    """Lists the first word that tells the messages apart, such as the number of a row."""
    columns = zip(*(message.split(" ") for message in (first, *others)), strict=True)
    before = ""
    for words in columns:
        if len(set(words)) > 1:
            break
        before = words[0]
    places = dict.fromkeys(word.rstrip(".,:;") for word in words[1:])
    return f"{before} {listed(list(places))}".strip()


def suggest(word: str, choices: Sequence[str]) -> str:
    """A sentence that offers the nearest valid word, or else lists them."""
    nearest = get_close_matches(word.lower(), choices, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listed(choices, 20)}."


def listed(names: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
