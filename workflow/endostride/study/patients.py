"""Finds a patient who is there twice: in two spellings, two data sets, or an encoder's card.

A card is the JSON file that describes an encoder, and lists the videos that it was pre-trained on.
A patient's marks are the two forms of the id that are compared: the exact one, and a loose one that
ignores how it is spelled. An exported card holds only hashes of them, made with a secret key.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import sampled_part
from endostride.errors import listed
from endostride.formats.dataset import Video
from endostride.formats.encoder import EncoderCard
from endostride.formats.patient_ids import loose_id, marks_of, seen_marks
from endostride.study.source import Source


def has_patient_id(dataset: Dataset, video: Video) -> bool:
    """Tells whether `video.patient` is a real id, and not the video's name or a made-up one."""
    return not dataset.synthetic and (dataset.knows_patients or video.patient != video.name)


def if_different(name: str) -> str:
    """Returns the sentence that tells how to say that equal ids are of different people."""
    return f"If they are different people, write different_people: [{name}]."


def _spellings(source: Source) -> dict[str, list[str]]:
    """Returns the ids of a data set's patients, grouped by their loose form."""
    known = (video for video in source.videos if has_patient_id(source.dataset, video))
    groups = defaultdict(list)
    for patient in dict.fromkeys(video.patient for video in known):
        groups[loose_id(patient)].append(patient)
    return groups


def _quoted(ids: Sequence[str]) -> str:
    return listed([f"'{patient}'" for patient in ids])


def doubtful_ids(sources: Sequence[Source], different_people: Collection[str]) -> Iterator[str]:
    """Yields a problem for ids that may be one person's.

    Those are nearly equal ids within a data set, and ids that the study's own data set, which is
    the first, shares with an external one.
    """
    own = _spellings(sources[0])
    for source in sources:
        if source.name in different_people:
            continue
        is_own = source is sources[0]
        groups = own if is_own else _spellings(source)
        spelled_twice = (ids for ids in groups.values() if len(ids) > 1)
        alike = [" and ".join(f"'{patient}'" for patient in ids) for ids in spelled_twice]
        if alike:
            yield (
                f"Leakage: these patients of {source.name} differ only in how their ids are "
                f"written: {listed(alike)}. Write each patient's id in one way. "
                + if_different(source.name)
            )
        shared = [loose for loose in groups if loose in own]
        if shared and not is_own:
            theirs = _quoted([groups[loose][0] for loose in shared])
            ours = _quoted([own[loose][0] for loose in shared])
            yield (
                f"Leakage: the patient(s) {theirs} of the external data set {source.name} are also "
                f"in {sources[0].name}, as {ours}. Take them out of one. "
                + if_different(source.name)
            )


class Scored(NamedTuple):
    """A video that an encoder is used on."""

    dataset: str
    video: Video
    has_patient_id: bool


class Exposure(NamedTuple):
    """A patient of the scored data whom an encoder has seen."""

    dataset: str
    patient: str
    seen_as: str | None
    """The id in the card, which is empty in an export. None if it saw the very same file."""


def exposures(
    card: EncoderCard,
    scored: Sequence[Scored],
    keys: Mapping[str, str],
    different_people: Collection[str],
    compares_ids: bool,
) -> list[Exposure]:
    """Returns the patients of `scored` who are among those in `card.seen`.

    `keys` are those of exports, by name. Without `compares_ids`, only identical files count.
    """
    owners = {sampled_part(used.video.fingerprint): used for used in scored}
    by_key = {
        name: _by_mark(scored, keys.get(name), different_people)
        for name in {video.key for video in card.seen}
        if not name or name in keys
    }
    found: dict[tuple[str, str], str | None] = {}
    for video in card.seen:
        # A file says whose it is now, even if the id in the card has been corrected since.
        if owner := owners.get(sampled_part(video.fingerprint)):
            found[owner.dataset, owner.video.patient] = None
            continue
        marks = seen_marks(video, card.synthetic)
        if not (compares_ids and marks and video.key in by_key):
            continue
        patients = by_key[video.key]
        matches = patients.get(marks.exact, set())
        if marks.loose and video.dataset not in different_people:
            matches = matches | patients.get(marks.loose, set())
        for match in matches:
            found.setdefault(match, video.patient)
    return [Exposure(*match, found[match]) for match in sorted(found)]


def _by_mark(
    scored: Iterable[Scored], key: str | None, different_people: Collection[str]
) -> dict[str, set[tuple[str, str]]]:
    """Returns the data sets and patients that have each mark."""
    patients = defaultdict(set)
    for dataset, video, has_id in scored:
        is_apart = video.split == "external" and dataset in different_people
        marks = marks_of(dataset, video.patient, has_id and not is_apart)
        compared = marks.hashed(key) if key else marks
        for mark in filter(None, compared):
            patients[mark].add((dataset, video.patient))
    return patients
