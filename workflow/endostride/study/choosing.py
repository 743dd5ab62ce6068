"""Picks out results of a study by what a user calls them."""

from collections.abc import Callable, Sequence
from typing import Any

from endostride.errors import StudyError, suggest
from endostride.study.record import Entry

PROPERTIES: dict[str, Callable[[Entry], Any]] = {
    "encoder": lambda entry: entry.cell.encoder,
    "task": lambda entry: entry.cell.task,
    "probe": lambda entry: entry.cell.protocol,
    "arm": lambda entry: entry.cell.arm,
    "stride": lambda entry: entry.cell.stride or entry.cell.eval_stride,
    "eval_stride": lambda entry: entry.cell.eval_stride,
    "seed": lambda entry: entry.seed,
    "fold": lambda entry: entry.fold,
}


def matching(entries: Sequence[Entry], **wanted: Any) -> Sequence[Entry]:
    """A property that is None may be anything."""
    for name, of in PROPERTIES.items():
        if (given := wanted.get(name)) is None:
            continue
        known = [str(each) for each in dict.fromkeys(map(of, entries)) if each not in ("", None)]
        if not (entries := [entry for entry in entries if str(of(entry)) == str(given)]):
            fix = suggest(str(given), known) if known else f"Leave out the {name}."
            raise StudyError(f"There is no finished study here with {name} {given}. {fix}")
    return entries
