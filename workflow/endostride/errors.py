"""Errors that the user can act on."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path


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
    lines = list(problems[:limit])
    if len(problems) > limit:
        lines.append(f"... and {len(problems) - limit} more.")
    raise StudyError("\n".join(lines))


def suggest(word: str, choices: Sequence[str]) -> str:
    """A sentence that offers the nearest valid word, or else lists them."""
    nearest = get_close_matches(word.lower(), choices, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listed(choices, 20)}."


def listed(names: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
