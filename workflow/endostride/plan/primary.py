"""Keeps the primary comparison on record, so that it cannot be chosen after the results."""

from datetime import UTC, datetime

from endostride.errors import DamagedFile, StudyError
from endostride.formats.versions import Document
from endostride.plan import paths
from endostride.plan.study import MEAN, Comparison, Row


class _Record(Document):
    KIND = "primary"

    first_run: dict[str, dict[str, str]]
    """By data set: each primary comparison that tables were made for, with the day of the first."""


def described(primary: tuple[Comparison, str] | None) -> str | None:
    if not primary:
        return None
    (cell, other), metric = primary

    def named(row: Row) -> str:
        return ", ".join(
            filter(None, (row.encoder, row.arm, row.stride and f"stride {row.stride}"))
        )

    clips = {"": "", MEAN: ", as the mean over both strides' clips"}.get(
        cell.at, f", at stride {cell.at}"
    )
    sides = f"{named(cell.row)} against {named(other.row)}"
    return f"{cell.task} {metric} ({cell.protocol}) of {sides}{clips}"


def _read() -> dict[str, dict[str, str]]:
    try:
        return _Record.read(paths.PRIMARY).first_run if paths.PRIMARY.exists() else {}
    except DamagedFile as error:
        raise StudyError(
            f"{paths.PRIMARY} cannot be read: {error.reason}. Restore it from a copy; or delete "
            "it, which forgets what the primary comparison has been."
        ) from error


def earlier_primaries(dataset: str, present: str | None) -> tuple[str, ...]:
    known = _read().get(dataset, {})
    return tuple(f"{text} (from {day})" for text, day in known.items() if text != present)


def record_primary(dataset: str, present: str | None) -> None:
    known = _read()
    if present and present not in known.setdefault(dataset, {}):
        known[dataset][present] = datetime.now(UTC).date().isoformat()
        _Record(first_run=known).write(paths.PRIMARY)
