"""Errors that the user can act on, and helpers that word their messages."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

_DIGIT = re.compile(r"\d")
_MOST_ALIKE = 5
"""Up to this many messages of one kind are given one by one."""


class StudyError(Exception):
    """An error whose message says what is wrong, where, and how to fix it.

    It is shown without a traceback.
    """


class DamagedFile(StudyError):
    """A stored file whose content is not what was written."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"{self.path} cannot be read: {self.reason}. Restore it from a copy; or, if a study "
            "made it, delete it and run that study to have it made anew."
        )


class NoGrid(Exception):
    """An encoder has no tokens that each stand for one place in the frame. It says why."""


def raise_all(problems: Sequence[str], limit: int = 30) -> None:
    """Raises one StudyError with a line for each problem. Does nothing if there is none.

    The user then need not find them one by one. Lines beyond `limit` are only counted.
    """
    if not problems:
        return
    lines = condensed(problems)
    if len(lines) > limit:
        lines = [*lines[:limit], f"... and {len(lines) - limit} more."]
    raise StudyError("\n".join(lines))


def condensed(messages: Iterable[str]) -> list[str]:
    """Returns the distinct messages, with each large group of similar ones merged into one.

    Messages are similar if they differ only in words that hold a digit, such as row numbers.
    """
    distinct = list(dict.fromkeys(messages))
    groups: dict[tuple[str, ...], list[str]] = {}
    for message in distinct:
        template = tuple("" if _DIGIT.search(word) else word for word in message.split(" "))
        groups.setdefault(template, []).append(message)
    lines = {message: message for message in distinct}
    for first, *others in groups.values():
        if len(others) >= _MOST_ALIKE:
            lines[first] = f"{first} {len(others):,} more are like it: {_places(first, others)}."
            for message in others:
                del lines[message]
    return list(lines.values())


def _places(first: str, others: Sequence[str]) -> str:
    """Lists the word by which each of `others` first differs, as in "row 3, 4, 7"."""
    columns = zip(*(message.split(" ") for message in (first, *others)), strict=True)
    preceding_word = ""
    for first_word, *other_words in columns:
        if any(word != first_word for word in other_words):
            break
        preceding_word = first_word
    places = dict.fromkeys(word.rstrip(".,:;") for word in other_words)
    return f"{preceding_word} {listed(list(places))}".strip()


def suggest(word: str, choices: Sequence[str]) -> str:
    """Returns a sentence that offers the choice nearest to `word`, or else lists the choices."""
    nearest = get_close_matches(word.lower(), choices, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listed(choices, 20)}."


def listed(names: Sequence[str], limit: int = 8) -> str:
    """Returns the first `limit` names, joined by commas, and a count of any others."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
