"""Splits by patient, and the refusal of splits that leak."""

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
    patient: str
    split: Split
    fingerprint: str | None = None


class SavedSplit(Document):
    """Only ever appended to: a moved video would leak into encoders that are already trained."""

    KIND = "splits"

    videos: dict[str, Placement]
    settings: SplitSettings | None = None
    """None in the first release's files."""
    follows_settings: bool = True
    """False if it was first seen with settings that do not give it."""


Findings = Callable[[Video], Collection[str]]
"""The classes, or the positive labels, that occur in a video."""


def assign_splits(
    videos: Sequence[Video], findings: Findings, settings: SplitSettings, path: Path
) -> SavedSplit:
    """The split saved at `path`, with any new `videos` added. Nothing is written."""
    before = read_saved(SavedSplit, path, settings) or SavedSplit(videos={}, settings=settings)
    shares = {"train": 1 - settings.val - settings.test, "test": settings.test, "val": settings.val}

    def extended(saved: dict[str, Placement], listed: Sequence[Video]) -> dict[str, Placement]:
        split_of = known_splits(saved, listed)
        deal(split_of, listed, findings, shares, settings.seed)
        return placed(saved, listed, split_of)

    saved, follows = extended(before.videos, videos), before.follows_settings
    if before.settings is None:  # The first release did not stratify by site.
        fresh = extended({}, [video.model_copy(update={"site": None}) for video in videos])
        follows = all(fresh[video.name].split == saved[video.name].split for video in videos)
    patients = {video.patient for video in videos}
    if empty := set(SPLITS) - {saved[video.name].split for video in videos}:
        fix = f"Delete {path} to split afresh." if len(patients) >= 3 else "Add patients."
        raise StudyError(
            f"The {len(patients)} patient(s) leave {' and '.join(sorted(empty))} empty. "
            f"{fix} Or give the sheet a split column."
        )
    return SavedSplit(videos=saved, settings=settings, follows_settings=follows)


def read_saved(kind: type[Saved], path: Path, settings: SplitSettings) -> Saved | None:
    try:
        saved = kind.read(path) if path.exists() else None
    except DamagedFile as error:
        raise StudyError(
            f"{path} cannot be read: {error.reason}. Restore it from a copy, or delete it to split "
            "afresh; the encoders are trained again if that gives other training patients."
        ) from error
    if (earlier := getattr(saved, "settings", None)) and earlier != settings:
        was = ", ".join(f"{key}: {value}" for key, value in earlier if value is not None)
        raise StudyError(
            f"The patients were split with split: {{{was}}}, and other values cannot apply to "
            f"that split. Set them back, or delete {path} to split afresh; the encoders are then "
            "trained again."
        )
    return saved


def _known(saved: Mapping[str, Placement], videos: Sequence[Video]) -> dict[str, Placement]:
    """A video is known by its content, so that renaming it moves nothing; or else by its name."""
    by_content = {each.fingerprint: each for each in saved.values()}
    return {
        video.name: found
        for video in videos
        if (found := by_content.get(video.fingerprint) or saved.get(video.name))
    }


def known_splits(saved: Mapping[str, Placement], videos: Sequence[Video]) -> dict[str, str]:
    """By patient."""
    known = _known(saved, videos)
    split_of: dict[str, str] = {each.patient: each.split for each in saved.values()}
    return split_of | {v.patient: known[v.name].split for v in videos if v.name in known}


def placed(
    saved: dict[str, Placement], videos: Sequence[Video], split_of: Mapping[str, Any]
) -> dict[str, Placement]:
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
    """Patients by their rarest finding, from the rarest on; then those who have none."""
    having: dict[str, set[str]] = defaultdict(set)
    for video in videos:
        for finding in findings(video):
            having[finding].add(video.patient)
    strata, left = [], {video.patient for video in videos}
    for finding in sorted(having, key=lambda finding: (len(having[finding]), finding)):
        strata.append(having[finding] & left)
        left -= having[finding]
    return [*strata, left]


def deal(
    part_of: dict[str, str],
    videos: Sequence[Video],
    findings: Findings,
    shares: Mapping[str, float],
    seed: int | str,
) -> None:
    """Adds the patients that `part_of` lacks, so that each part gets its share of each stratum.

    A stratum is dealt site by site, which spreads each site over the parts as well.
    """
    site_of = {video.patient: video.site or "" for video in videos}
    if site_of.keys() <= part_of.keys():
        return
    overall, alike = Counter(map(part_of.get, site_of)), len(set(shares.values())) == 1

    def shuffled(patient: str) -> tuple[str, bytes]:
        return site_of[patient], hashlib.sha256(f"{seed}/{patient}".encode()).digest()

    for stratum in _strata(videos, findings):
        within = Counter(map(part_of.get, stratum))
        for patient in sorted(stratum - part_of.keys(), key=shuffled):
            # Empty parts first, then those without this kind of patient, then by shortfall.
            need = {
                part: (
                    overall[part] > 0,
                    within[part] and (within[part] + 0.5) / share,
                    overall[part] if alike else 0,
                )
                for part, share in shares.items()
            }
            part_of[patient] = min(need, key=need.__getitem__)
            for counts in (overall, within):
                counts[part_of[patient]] += 1


def leaks(videos: Sequence[Video], saved: Path | None = None) -> list[str]:
    """Patients, and identical sources, that are in more than one split.

    `saved` is the file of the split, if the data set does not bring one.
    """
    fix = "Put these videos in one split."
    if saved:
        fix = (
            f"Give these videos one patient, and delete {saved} to split afresh; the encoders are "
            "then trained again."
        )
    by_patient, by_content = defaultdict(list), defaultdict(list)
    for video in videos:
        by_patient[video.patient].append(video)
        by_content[sampled_part(video.fingerprint)].append(video)
    groups = [(f"patient {patient} is", group) for patient, group in by_patient.items()]
    groups += [("the same video is", group) for group in by_content.values()]
    return [
        f"Leakage: {what} in more than one split: "
        f"{listed([f'{video.name} ({video.split})' for video in group])}. {fix}"
        for what, group in groups
        if len({video.split for video in group}) > 1
    ]
