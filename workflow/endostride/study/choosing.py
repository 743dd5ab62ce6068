"""Picks out a study's results by encoder, task, probe and so on, as a user names them.

An `Entry` is one fit of a probe on an encoder, and its `cell` is its place in the tables. An arm is
one combination of the values that a sweep over settings tries.
"""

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
    """Returns the entries that have the `wanted` PROPERTIES. One that is None may be anything."""
    for name, value_of in PROPERTIES.items():
        given = wanted.get(name)
        if given is None:
            continue
        values = dict.fromkeys(map(value_of, entries))
        known = [str(value) for value in values if value not in ("", None)]
        entries = [entry for entry in entries if str(value_of(entry)) == str(given)]
        if not entries:
            fix = suggest(str(given), known) if known else f"Leave out the {name}."
            raise StudyError(f"There is no finished study here with {name} {given}. {fix}")
    return entries
