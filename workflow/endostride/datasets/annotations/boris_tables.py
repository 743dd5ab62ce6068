"""Reads the tables that BORIS exports: "tabular events" and "aggregated events".

A tabular export has a row for each start, stop or point, and an aggregated one for each state or
point. Version 7 describes the observation above a tabular export's header, and later versions in
every row. `boris.py` explains the terms.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from endostride.datasets.annotations.boris import (
    SLACK_SECONDS,
    Event,
    Observation,
    Player,
    observation_place,
    unpaired,
    without_video,
)
from endostride.datasets.annotations.files import LARGEST_NUMBER
from endostride.datasets.annotations.records import Export
from endostride.errors import StudyError
from endostride.formats.sheets import Row, Sheet, Table, column_name

_LONGEST_PREAMBLE = 1000
_FILE_COLUMNS = ("media_file_name", "media_file_path", "media_file")
_TOTAL_COLUMNS = ("total_length", "total_duration")
_OFFSET = "time_offset_(s)"

LengthOf = Callable[[str], float | None]
"""Gives the seconds of the video with that file's name, or None if the study lacks it."""


@dataclass
class _Preamble:
    """What stands above the header."""

    cells: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    """Those of the first player."""


def read_boris_table(path: Path, length_of: LengthOf) -> Export | None:
    """Returns each video of each observation, or None if the file is no such table."""
    try:
        sheet = Sheet(path, ("observation_id",))
    except StudyError:
        return None
    by_observation: dict[tuple[int, str], tuple[_Preamble, list[Row]]] = {}
    for number, table in enumerate(sheet.tables):
        preamble, events = _events_table(table)
        if events is None:
            return None
        for line, raw in events.lines:
            if row := events.row(line, raw):
                # BORIS writes three decimals, so a comma before three digits marks no thousands.
                row = replace(row, cells=preamble.cells | row.cells, comma_is_decimal=True)
                key = number, row.cells.get("observation_id", "")
                by_observation.setdefault(key, (preamble, []))[1].append(row)
    export = Export()
    observations = []
    for number, (preamble, rows) in enumerate(by_observation.values(), 1):
        place = observation_place(path, number, rows[0].cells.get("observation_date"))
        if player := _first_player(preamble, rows, length_of, place):
            offset = _seconds(rows[0], _OFFSET) if rows[0].text(_OFFSET) else 0
            observations.append(Observation(place, [player], list(_events(rows)), offset))
    used = (event.behaviour for observation in observations for event in observation.events)
    behaviours = tuple(dict.fromkeys(used))
    for observation in observations:
        export.videos += observation.videos(behaviours)
    if left_out := len(by_observation) - len(observations):
        export.warnings.append(without_video(path, left_out))
    if sheet.unread_worksheets:
        export.warnings.append(
            f"{path} has {len(sheet.unread_worksheets)} more worksheet(s), which are not read. "
            "Export the aggregated events, or give the project itself."
        )
    return export


def _is_header(columns: Sequence[str]) -> bool:
    return "behavior" in columns and ("time" in columns or "start_(s)" in columns)


def _events_table(table: Table) -> tuple[_Preamble, Table | None]:
    """Returns the preamble, and the table of events if there is one."""
    preamble = _Preamble()
    if _is_header(table.columns):
        return preamble, table
    for _, cells in islice(table.lines, _LONGEST_PREAMBLE):
        header = list(map(column_name, cells))
        if _is_header(header):
            return preamble, replace(table, header=header, columns=header)
        name, value, *_ = (*header[:1], *cells[1:2], "", "")
        if name == "player_#1":
            preamble.files.append(value.strip())
        elif name in (_OFFSET, "observation_date"):
            preamble.cells[name] = value.strip()
    return preamble, None


def _seconds(row: Row, column: str) -> float:
    try:
        number = row.number(column, signed=True)
    except StudyError:
        number = None  # Its message quotes the cell, which may have slipped here from a comment.
    if number is None or abs(number) > LARGEST_NUMBER:
        raise row.error(f"'{column}' must be seconds, as in 12.345. Export it again.")
    return number


def _events(rows: Sequence[Row]) -> Iterator[Event]:
    """Yields the states and the points of one observation."""
    started: dict[tuple[str, str, str], tuple[float, Row]] = {}
    is_aggregated = "start_(s)" in rows[0].cells
    time_column = "start_(s)" if is_aggregated else "time"
    timed = [(_seconds(row, time_column), row) for row in rows]
    for time, row in sorted(timed, key=lambda pair: pair[0]):
        behaviour = row.required("behavior")
        chosen = (cell for name, cell in row.cells.items() if name.startswith("modifier"))
        modifiers = "|".join(chosen)
        status = (row.cells.get("status") or row.cells.get("behavior_type", "")).upper()
        key = (row.cells.get("subject", ""), behaviour, modifiers)
        if status == "POINT":
            yield Event(behaviour, time, time, modifiers)
        elif is_aggregated:
            stop = _seconds(row, "stop_(s)")
            if stop < time:
                raise row.error("it stops before it starts. Correct it in BORIS.")
            yield Event(behaviour, time, stop, modifiers)
        elif status not in ("START", "STOP"):
            raise row.error("it is marked as neither START, STOP nor POINT. Export it again.")
        elif (status == "STOP") != (key in started):
            raise unpaired(behaviour, time, row.place())
        elif status == "START":
            started[key] = time, row
        else:
            start, _ = started.pop(key)
            yield Event(behaviour, start, time, modifiers)
    for (_, behaviour, _), (time, row) in started.items():
        raise unpaired(behaviour, time, row.place())


def _first_player(
    preamble: _Preamble, rows: Sequence[Row], length_of: LengthOf, place: str
) -> Player | None:
    """Returns the first player, or None if there is none. No table has the others' offsets."""
    first = rows[0]
    kind = first.cells.get("observation_type", "media")
    files = _listed(first.cells.get("source", "")) or preamble.files or _files_of_events(rows)
    if not files or "media" not in kind.lower():
        return None
    stated = first.cells.get("media_duration_(s)", "").partition("|")[0].split(";")
    if all(stated) and len(stated) == len(files):
        cells = ({"media duration": length.strip()} for length in stated)
        lengths = [_seconds(replace(first, cells=cell), "media duration") for cell in cells]
        return Player(files, lengths)
    column = next((name for name in _TOTAL_COLUMNS if first.text(name)), None)
    total = _seconds(first, column) if column else None
    if total and len(files) == 1:
        return Player(files, [total])
    return Player(files, _measured_lengths(files, total, length_of, place))


def _listed(source: str) -> list[str]:
    """Returns the first player's files in a text such as "player #1:a.mp4;b.mp4|player #2:c"."""
    found = re.match(r"player #1:(.*?)(?:\|?\s*player #\d|\|?$)", source, re.IGNORECASE)
    return [file.strip() for file in found[1].split(";") if file.strip()] if found else []


def _files_of_events(rows: Sequence[Row]) -> list[str]:
    """Returns the files that the events are in, in the order of their times."""
    column = next((name for name in _FILE_COLUMNS if name in rows[0].cells), "")
    time_column = "start_(s)" if "start_(s)" in rows[0].cells else "time"
    in_order = sorted(rows, key=lambda row: _seconds(row, time_column))
    cells = dict.fromkeys(row.text(column) or "" for row in in_order)
    files = chain.from_iterable(_listed(cell) or [cell] for cell in cells)
    return list(dict.fromkeys(file for file in files if file and file.upper() != "LIVE"))


def _measured_lengths(
    files: Sequence[str], total: float | None, length_of: LengthOf, place: str
) -> list[float]:
    """Returns the files' lengths where the table gives only their `total`, by the videos."""
    lengths = [length for length in map(length_of, files) if length]
    excess = sum(lengths) - (total or 0)
    if not total or len(lengths) < len(files) or abs(excess) > SLACK_SECONDS * len(files):
        raise StudyError(
            f"{place}: its time runs on across files whose lengths the table does not give, and "
            "the videos in the video sheet do not add up to it. Give the BORIS project instead."
        )
    # BORIS measures each file a little differently, as by leaving out its last frame.
    return [round(length - excess / len(files), 3) for length in lengths]
