"""Stops a study whose stored frames were decoded otherwise than its settings now say.

The user then has to choose between keeping them and making them again.

A store is the file of one video's decoded frames. A video's traits are what its file leaves open:
where its clock starts, its colour matrix and its bit depth. A reading settles these, and its marks
are the settings in which it differs from the plain one. The video sheet lists the user's videos.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from endostride.config.reading import Reading
from endostride.data.traits import Marks, Traits
from endostride.datasets.fingerprints import holds_content
from endostride.errors import listed
from endostride.jobs.names import Names
from endostride.jobs.records import StoredVideo
from endostride.study.source import Source
from endostride.study.stores import stored_readings, traits_of

_MOST_NAMED = 30


class _Change(NamedTuple):
    """One way in which the stored frames differ from what the settings give."""

    setting: str
    description: str
    """The words that follow "The stored frames of these videos" in the message."""
    keep: str | int
    """The setting's value that gives the stored reading."""
    redo: str | int
    """The setting's value that has the frames made again."""
    needs_column: bool = False
    """Whether `keep` has to stand in these videos' rows, and not in the data set's options."""


def objections_to_reading_again(
    source: Source, size: int, videos: Sequence[StoredVideo], names: Names
) -> list[str]:
    """Returns a problem for each way in which stores would be replaced without the user's word."""
    stated = {video.name: video.reading for video in source.videos}
    affected: dict[_Change, list[str]] = defaultdict(list)
    gone = []
    for planned in videos:
        video = planned.video
        traits = traits_of(video, names)
        if not (video.reading and traits):
            continue
        is_there = holds_content(video.own_source)
        if is_there and planned.store.exists():
            continue
        wanted = traits.marks(video.reading)
        stored = [marks for marks, _ in stored_readings(source, size, video, names)]
        if not stored or wanted in stored:
            continue
        if not is_there:
            gone.append(video.name)
            continue
        changes = _changes(traits, video.reading, stored[0])
        # A setting that the user has stated has the video extracted again in any case.
        if not any(getattr(stated[video.name], change.setting) for change in changes):
            for change in changes:
                affected[change].append(video.name)
    if gone:
        source.dataset.warnings.append(
            f"The stored frames of {listed(gone)} have another clock, colour matrix or bit depth "
            "than the settings give. They are used as they are, since their sources are gone."
        )
    return [_objection(source.name, change, found) for change, found in affected.items()]


def _changes(traits: Traits, reading: Reading, stored: Marks) -> list[_Change]:
    """Returns how the marks of a `stored` video differ from those that `reading` gives."""
    wanted = traits.marks(reading)
    changes = []
    if stored.get("times_from") != wanted.get("times_from"):
        description = (
            "count time from their first picture, which starts late. Exclusions, labels and "
            "results now go by a player's clock"
        )
        changes.append(_Change("times_from", description, "first_picture", "player"))
    if stored.get("colour_matrix") != wanted.get("colour_matrix"):
        before = stored.get("colour_matrix", traits.plain_matrix)
        now = wanted.get("colour_matrix", traits.plain_matrix)
        description = f"were read with the colour matrix {before}, where a player takes {now}"
        changes.append(_Change("colour_matrix", description, before, "auto", bool(traits.matrix)))
    if stored.get("bit_depth") != wanted.get("bit_depth"):
        assert reading.bit_depth
        bits = stored.get("bit_depth")
        scale = f"as {bits} bits" if bits else "each by its own brightest pixel"
        description = f"were scaled {scale}, and the data set's depth is {reading.bit_depth} bits"
        changes.append(
            _Change("bit_depth", description, bits or "each", reading.bit_depth, bool(bits))
        )
    return changes


def _objection(dataset: str, change: _Change, videos: list[str]) -> str:
    """Returns the message about one change, with how to keep the frames and how to redo them."""
    options = f"in datasets.{dataset}"
    keep = f"write {change.setting}: {change.keep} {options}"
    if change.needs_column:
        keep = f"write {change.keep} for these videos in the video sheet's column {change.setting}"
    return (
        f"The stored frames of {listed(videos, _MOST_NAMED)} {change.description}. To keep them, "
        f"so that nothing is redone, {keep}. To make them again, with the pre-training, embeddings "
        f"and probes that rest on them, write {change.setting}: {change.redo} {options}."
    )
