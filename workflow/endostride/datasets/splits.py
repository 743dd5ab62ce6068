"""Splits videos by patient into train, val and test, and finds splits that leak.

The split is stratified by *findings*: the classes, or the positive labels, that occur in a video.
A *fingerprint* stands for a video's content, whatever its name is.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from endostride.config.base import SPLITS, Record, Split
from endostride.config.schema import SplitSettings
from endostride.datasets.fingerprints import sampled_part
from endostride.errors import DamagedFile, StudyError, listed
from endostride.formats.dataset import Video
from endostride.formats.versions import Document

Saved = TypeVar("Saved", bound=Document)


class Placement(Record):
    """The patient and the split of one video, as they are saved."""

    patient: str
    split: Split
    fingerprint: str | None = None


class SavedSplit(Document):
    """The saved split of a data set, by the videos' names.

    It is only ever appended to: a moved video would leak into encoders that are already trained.
    """

    KIND = "splits"

    videos: dict[str, Placement]
    settings: SplitSettings | None = None
    """None in a file that does not record them."""
    follows_settings: bool = True
    """False if it was first seen with settings that do not give it."""


Findings = Callable[[Video], Collection[str]]
"""The classes, or the positive labels, that occur in a video."""


def assign_splits(
    videos: Sequence[Video],
    findings: Findings,
    settings: SplitSettings,
    path: Path,
    splits: Sequence[Split] = SPLITS,
) -> SavedSplit:
    """Returns the split saved at `path`, with any new `videos` added. Nothing is written.

    `splits` are those to deal the videos to. Train is among them, and gets the others' shares.
    """
    before = read_saved(SavedSplit, path, settings) or SavedSplit(videos={}, settings=settings)
    saved = {name: place for name, place in before.videos.items() if place.split in splits}
    placements = _extended(saved, videos, findings, settings, splits)
    follows_settings = before.follows_settings
    if before.settings is None:
        # The split in a file without settings is not stratified by site.
        without_sites = [video.model_copy(update={"site": None}) for video in videos]
        fresh = _extended({}, without_sites, findings, settings, splits)
        follows_settings = all(
            fresh[video.name].split == placements[video.name].split for video in videos
        )
    patients = {video.patient for video in videos}
    if empty := set(splits) - {placements[video.name].split for video in videos}:
        fix = f"Delete {path} to split afresh." if len(patients) >= len(splits) else "Add patients."
        raise StudyError(
            f"The {len(patients)} patient(s) leave {' and '.join(sorted(empty))} empty. "
            f"{fix} Or give the sheet a split column."
        )
    return SavedSplit(videos=placements, settings=settings, follows_settings=follows_settings)


def _extended(
    saved: dict[str, Placement],
    videos: Sequence[Video],
    findings: Findings,
    settings: SplitSettings,
    splits: Sequence[Split],
) -> dict[str, Placement]:
    """Returns the `saved` placements, with the new patients among `videos` dealt to the splits."""
    val = settings.val if "val" in splits else 0
    test = settings.test if "test" in splits else 0
    every_share = {"train": 1 - val - test, "test": test, "val": val}
    shares = {split: share for split, share in every_share.items() if share}
    split_of = known_splits(saved, videos)
    deal(split_of, videos, findings, shares, settings.seed)
    return placed(saved, videos, split_of)


def read_saved(kind: type[Saved], path: Path, settings: SplitSettings) -> Saved | None:
    """Returns the split or the folds saved at `path`, or None if there is no such file.

    Raises a StudyError if the file is damaged, or was made with other `settings`.
    """
    try:
        saved = kind.read(path) if path.exists() else None
    except DamagedFile as error:
        raise StudyError(
            f"{path} cannot be read: {error.reason}. Restore it from a copy, or delete it to split "
            "afresh; the encoders are trained again if that gives other training patients."
        ) from error
    earlier = getattr(saved, "settings", None)
    if earlier and earlier != settings:
        was = ", ".join(f"{key}: {value}" for key, value in earlier if value is not None)
        raise StudyError(
            f"The patients were split with split: {{{was}}}, and other values cannot apply to "
            f"that split. Set them back, or delete {path} to split afresh; the encoders are then "
            "trained again."
        )
    return saved


def _known(saved: Mapping[str, Placement], videos: Sequence[Video]) -> dict[str, Placement]:
    """Returns the saved placement of each video that has one, by its present name.

    A video is looked up by its content first, so that renaming it moves nothing.
    """
    by_content = {placement.fingerprint: placement for placement in saved.values()}
    known = {}
    for video in videos:
        placement = saved.get(video.name)
        if not placement or placement.fingerprint != video.fingerprint:
            placement = by_content.get(video.fingerprint, placement)
        if placement:
            known[video.name] = placement
    return known


def known_splits(saved: Mapping[str, Placement], videos: Sequence[Video]) -> dict[str, str]:
    """Returns the split of each patient who is in `saved`, or who has a video that is."""
    split_of: dict[str, str] = {placement.patient: placement.split for placement in saved.values()}
    known = _known(saved, videos)
    for video in videos:
        if video.name in known:
            split_of[video.patient] = known[video.name].split
    return split_of


def placed(
    saved: dict[str, Placement], videos: Sequence[Video], split_of: Mapping[str, Any]
) -> dict[str, Placement]:
    """Returns `saved` with a placement for each of the `videos`.

    A video that is saved keeps its split. A new one gets its patient's, from `split_of`.
    """
    known = _known(saved, videos)
    return saved | {
        video.name: Placement(
            patient=video.patient,
            split=known[video.name].split if video.name in known else split_of[video.patient],
            fingerprint=video.fingerprint,
        )
        for video in videos
    }


def _strata(videos: Sequence[Video], findings: Findings) -> list[set[str]]:
    """Groups the patients by their rarest finding, rarest first. Those with none come last."""
    patients_with: dict[str, set[str]] = defaultdict(set)
    for video in videos:
        for finding in findings(video):
            patients_with[finding].add(video.patient)
    rarest_first = sorted(patients_with, key=lambda finding: (len(patients_with[finding]), finding))
    strata = []
    remaining = {video.patient for video in videos}
    for finding in rarest_first:
        strata.append(patients_with[finding] & remaining)
        remaining -= patients_with[finding]
    return [*strata, remaining]


def deal(
    part_of: dict[str, str],
    videos: Sequence[Video],
    findings: Findings,
    shares: Mapping[str, float],
    seed: int | str,
) -> None:
    """Adds the patients that `part_of` lacks, so that each part gets its share of each stratum.

    A part is a split or a fold, and `part_of` gives each patient's. A stratum is the patients who
    have the same rarest finding. It is dealt site by site, which spreads each site over the parts.
    """
    site_of = {video.patient: video.site or "" for video in videos}
    if site_of.keys() <= part_of.keys():
        return
    overall = Counter(map(part_of.get, site_of))
    shares_are_equal = len(set(shares.values())) == 1

    def by_site_then_at_random(patient: str) -> tuple[str, bytes]:
        return site_of[patient], hashlib.sha256(f"{seed}/{patient}".encode()).digest()

    for stratum in _strata(videos, findings):
        in_stratum = Counter(map(part_of.get, stratum))
        for patient in sorted(stratum - part_of.keys(), key=by_site_then_at_random):
            # Empty parts first, then those without this kind of patient, then by shortfall.
            rank = {
                part: (
                    overall[part] > 0,
                    _fullness(in_stratum[part], share),
                    overall[part] if shares_are_equal else 0,
                )
                for part, share in shares.items()
            }
            chosen = min(rank, key=rank.__getitem__)
            part_of[patient] = chosen
            overall[chosen] += 1
            in_stratum[chosen] += 1


def _fullness(patients: int, share: float) -> float:
    """Returns how full a part is for its share, by the Sainte-Laguë method, and 0 if empty."""
    if patients == 0:
        return 0
    return (patients + 0.5) / share


def leaks(videos: Sequence[Video], saved: Path | None = None) -> list[str]:
    """Returns a message for each patient, and each content, that is in more than one split.

    `saved` is the file of the split, if the data set does not bring one.
    """
    fix = "Put these videos in one split."
    if saved:
        fix = (
            f"Give these videos one patient, and delete {saved} to split afresh; the encoders are "
            "then trained again."
        )
    by_patient = defaultdict(list)
    by_content = defaultdict(list)
    for video in videos:
        by_patient[video.patient].append(video)
        # The index leaves a held-out copy of an image unscored, but not the boxes cut from it.
        if not video.is_still or video.pixels:
            by_content[sampled_part(video.fingerprint)].append(video)
    groups = [(f"patient {patient} is", group) for patient, group in by_patient.items()]
    groups += [("the same video is", group) for group in by_content.values()]
    messages = []
    for subject, group in groups:
        if len({video.split for video in group}) > 1:
            places = listed([f"{video.name} ({video.split})" for video in group])
            messages.append(f"Leakage: {subject} in more than one split: {places}. {fix}")
    return messages
