"""Reads a BORIS project, and puts an observation's events on its videos.

An *observation* is one pass through the files of one or more *players*. A player shows its files
one after the other, and the time runs on across them. A *behaviour* is a label. It is a *state*,
with an event for its start and one for its stop, or a *point*, which has no duration.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from endostride.datasets.annotations.files import FAIL_FAST, Number, Part, checked
from endostride.datasets.annotations.records import AnnotatedVideo, Attributes, Export, Mark
from endostride.errors import StudyError

SLACK_SECONDS = 1.0
"""By this much, BORIS and we may differ about the length of a video."""
_TOOL = "BORIS"
_MOST_FILES = 100
"""In one observation."""
_DIGITS = 3
"""BORIS keeps times in milliseconds."""


class Event(NamedTuple):
    """A state from its start to its stop, or a point, for which the two are equal."""

    behaviour: str
    start: float
    stop: float
    modifiers: str = ""
    """The choice from each set of modifiers, with bars between them."""


class Player(NamedTuple):
    """The files that one player shows, and their lengths in seconds."""

    files: Sequence[str]
    lengths: Sequence[float]
    offset: float = 0.0
    """It starts this many seconds after the first player."""


@dataclass
class Observation:
    """One observation of video files. Its events go by BORIS's clock."""

    place: str
    players: Sequence[Player]
    events: Sequence[Event]
    time_offset: float = 0.0
    """What BORIS has added to the time of the first player."""
    interval: tuple[float, float] = (0, math.inf)
    """The first player's times that the observation was limited to."""

    def videos(self, behaviours: tuple[str, ...]) -> Iterator[AnnotatedVideo]:
        """Yields each file that was watched, with the events on its own clock."""
        if sum(len(player.files) for player in self.players) > _MOST_FILES:
            raise StudyError(f"{self.place} has over {_MOST_FILES} files. Divide it in BORIS.")
        first, last = self._watched()
        for player in self.players:
            begins = player.offset
            for number, (file, length) in enumerate(zip(player.files, player.lengths, strict=True)):
                span = (max(first - begins, 0), min(last - begins, length))
                is_last = number == len(player.files) - 1
                if span[0] < span[1]:
                    marks = list(self._marks(begins, length, is_last))
                    yield AnnotatedVideo(
                        _TOOL, self.place, (file,), behaviours, marks, "seconds", span=span
                    )
                begins += length

    def _watched(self) -> tuple[float, float]:
        """Returns from when to when the annotator watched, on the first player's clock."""
        total = sum(self.players[0].lengths)
        first, last = self.interval
        for event in self.events:
            start = event.start - self.time_offset
            stop = event.stop - self.time_offset
            if start < -SLACK_SECONDS or stop > total + SLACK_SECONDS:
                raise StudyError(
                    f"{self.place}: '{event.behaviour}' at {event.start:g} s lies outside the "
                    f"{total:g} s of its video, given a time offset of {self.time_offset:g} s. "
                    "Correct the event or the offset in BORIS."
                )
            first = min(first, start)
            last = max(last, stop)
        return max(first, 0), min(last, total)

    def _marks(self, begins: float, length: float, is_last: bool) -> Iterator[Mark]:
        """Yields the events in the file that `begins` at that time and has that `length`."""
        for event in self.events:
            start = round(event.start - self.time_offset - begins, _DIGITS)
            stop = round(event.stop - self.time_offset - begins, _DIGITS)
            if start == stop:
                is_inside = 0 <= start < length or (is_last and start == length)
            else:
                is_inside = start < length and stop > 0
            if is_inside:
                attributes = _attributes(event)
                yield Mark(event.behaviour, max(start, 0), min(stop, length), attributes=attributes)


def _attributes(event: Event) -> Attributes:
    """Returns an attribute for each set of modifiers from which one was chosen."""
    return tuple(
        (f"{event.behaviour}_modifier" + (f"_{number}" if number > 1 else ""), choice)
        for number, choice in enumerate(event.modifiers.split("|"), 1)
        if choice not in ("", "None")
    )


def unpaired(behaviour: str, time: float, place: str) -> StudyError:
    """Returns the error for a state that has a start and no stop, or the reverse."""
    return StudyError(
        f"{place}: the state '{behaviour}' at {time:g} s lacks its start or its stop. In BORIS, "
        "choose Observations, Fix unpaired events."
    )


def without_video(path: Path, count: int) -> str:
    """Returns the warning about observations that were made live, or of pictures."""
    return f"{path}: {count:,} observation(s) are not of a video file, and are left out."


def _first_four(event: Any) -> Any:
    """Leaves out an event's comment, and what newer versions add after it."""
    return event[:4] if isinstance(event, list) else event


_Row = Annotated[tuple[Number, str, str, str], BeforeValidator(_first_four)]
"""The time, the subject, the behaviour and the modifiers."""


class _Behaviour(Part):
    code: Annotated[str, Field(pattern=r"\S")]
    type: str


class _Project(Part):
    behaviors_conf: dict[str, _Behaviour]
    observations: dict[str, Any]


class _Media(Part):
    length: dict[str, Number] = Field(default_factory=dict)
    offset: dict[str, Number] = Field(default_factory=dict)


class _Stored(Part):
    """An observation of video files, as a project has it."""

    file: dict[str, Annotated[list[str], FAIL_FAST]]
    media_info: _Media
    events: Annotated[list[_Row], FAIL_FAST]
    time_offset: Number = Field(0, alias="time offset")
    interval: tuple[Number, Number] = Field((0, 0), alias="observation time interval")
    media_creation_date_as_offset: bool = False


def is_boris_project(content: Any) -> bool:
    """Tells whether the content of a JSON file is a BORIS project."""
    return isinstance(content, dict) and {"behaviors_conf", "observations"} <= content.keys()


def read_boris_project(path: Path, content: Any) -> Export:
    """Returns each video of each observation."""
    project = checked(_Project, content, str(path))
    is_state = {
        behaviour.code: "state" in behaviour.type.lower()
        for behaviour in project.behaviors_conf.values()
    }
    behaviours = tuple(is_state)
    export = Export()
    left_out = 0
    for number, raw in enumerate(project.observations.values(), 1):
        if isinstance(raw, dict) and raw.get("type", "MEDIA") != "MEDIA":
            left_out += 1
            continue
        place = observation_place(path, number, raw.get("date") if isinstance(raw, dict) else None)
        stored = checked(_Stored, raw, place)
        export.videos += _observation(stored, is_state, place).videos(behaviours)
    if left_out:
        export.warnings.append(without_video(path, left_out))
    return export


def observation_place(path: Path, number: int, date: object) -> str:
    """Returns where an observation is. Its id is left out, as that often names the observer."""
    dated = re.match(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)", date) if isinstance(date, str) else None
    return f"{path}, observation {number}" + (f" of {dated[1]} {dated[2]}" if dated else "")


def _observation(stored: _Stored, is_state: dict[str, bool], place: str) -> Observation:
    if stored.media_creation_date_as_offset:
        raise StudyError(
            f"{place}: its times count from the date of its video. In BORIS, make an observation "
            "that does not use the media's creation date as an offset."
        )
    if not stored.file.get("1"):
        raise StudyError(f"{place} has no file in its first player. Add it in BORIS.")
    players = []
    for number, files in {"1": stored.file["1"], **stored.file}.items():
        lengths = [stored.media_info.length.get(file, 0) for file in files]
        if any(length <= 0 for length in lengths):
            raise StudyError(
                f"{place} lacks the length of a video. Open it in BORIS, and save the project."
            )
        offset = 0 if number == "1" else stored.media_info.offset.get(number, 0)
        players.append(Player(files, lengths, offset))
    first, last = stored.interval
    events = list(_events(stored.events, is_state, place))
    return Observation(place, players, events, stored.time_offset, (first, last or math.inf))


def _events(
    rows: Sequence[tuple[float, str, str, str]], is_state: dict[str, bool], place: str
) -> Iterator[Event]:
    """Pairs the events of each state, which alternate between its start and its stop."""
    started: dict[tuple[str, str, str], float] = {}
    for time, subject, behaviour, modifiers in sorted(rows, key=lambda row: row[0]):
        if behaviour not in is_state:
            raise StudyError(
                f"{place}: the behaviour at {time:g} s is not in the ethogram. Add it there, or "
                "correct the event."
            )
        key = (subject, behaviour, modifiers)
        if not is_state[behaviour]:
            yield Event(behaviour, time, time, modifiers)
        elif key in started:
            yield Event(behaviour, started.pop(key), time, modifiers)
        else:
            started[key] = time
    for (_, behaviour, _), time in started.items():
        raise unpaired(behaviour, time, place)
