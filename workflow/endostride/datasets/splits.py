"""Splits by patient, and the refusal of splits that leak."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from endostride.config.base import SPLITS, Record, Split
from endostride.config.schema import SplitSettings
from endostride.errors import DamagedFile, StudyError, listed
from endostride.formats.dataset import IndexedVideo, Video
from endostride.formats.encoder import EncoderCard
from endostride.formats.versions import Document

_FILL_ORDER: tuple[Split, ...] = ("train", "test", "val")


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


def assign_splits(
    videos: Sequence[Video],
    findings: Callable[[Video], Collection[str]],
    settings: SplitSettings,
    path: Path,
) -> SavedSplit:
    """The split saved at `path`, with any new `videos` added. Nothing is written.

    `findings` are the classes, or the positive labels, that occur in a video.
    """
    before = _read(path) if path.exists() else SavedSplit(videos={}, settings=settings)
    if before.settings not in (None, settings):
        was = ", ".join(f"{key}: {value}" for key, value in before.settings or ())
        raise StudyError(
            f"The patients were split with split: {{{was}}}, and other values cannot apply to "
            f"that split. Set them back, or delete {path} to split afresh; the encoders are then "
            "trained again."
        )
    saved, follows = _extended(before.videos, videos, findings, settings), before.follows_settings
    if before.settings is None:
        fresh = _extended({}, videos, findings, settings)
        follows = all(fresh[video.name].split == saved[video.name].split for video in videos)
    patients = {video.patient for video in videos}
    if empty := set(SPLITS) - {saved[video.name].split for video in videos}:
        fix = f"Delete {path} to split afresh." if len(patients) >= 3 else "Add patients."
        raise StudyError(
            f"The {len(patients)} patient(s) leave {' and '.join(sorted(empty))} empty. "
            f"{fix} Or give the sheet a split column."
        )
    return SavedSplit(videos=saved, settings=settings, follows_settings=follows)


def _read(path: Path) -> SavedSplit:
    try:
        return SavedSplit.read(path)
    except DamagedFile as error:
        raise StudyError(
            f"{path} cannot be read: {error.reason}. Restore it from a copy, or delete it to split "
            "afresh; the encoders are trained again if that gives other training patients."
        ) from error


def _extended(
    saved: dict[str, Placement],
    videos: Sequence[Video],
    findings: Callable[[Video], Collection[str]],
    settings: SplitSettings,
) -> dict[str, Placement]:
    """A video is known by its content, so that renaming it moves nothing; or else by its name."""
    by_content = {placed.fingerprint: placed for placed in saved.values()}
    known = {
        video.name: placed
        for video in videos
        if (placed := by_content.get(video.fingerprint) or saved.get(video.name))
    }
    split_of = {placed.patient: placed.split for placed in saved.values()}
    split_of |= {video.patient: known[video.name].split for video in videos if video.name in known}
    patients = {video.patient for video in videos}
    if patients - split_of.keys():
        _place_new_patients(split_of, patients, _strata(videos, findings), settings)
    return saved | {
        video.name: Placement(
            patient=video.patient,
            split=known[video.name].split if video.name in known else split_of[video.patient],
            fingerprint=video.fingerprint,
        )
        for video in videos
    }


def _strata(
    videos: Sequence[Video], findings: Callable[[Video], Collection[str]]
) -> list[set[str]]:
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


def _place_new_patients(
    split_of: dict[str, Split],
    patients: set[str],
    strata: Sequence[set[str]],
    settings: SplitSettings,
) -> None:
    share = {"train": 1 - settings.val - settings.test, "val": settings.val, "test": settings.test}

    def shuffled(patient: str) -> bytes:
        return hashlib.sha256(f"{settings.seed}/{patient}".encode()).digest()

    for stratum in strata:
        for patient in sorted(stratum - split_of.keys(), key=shuffled):
            overall = Counter(split_of.get(other) for other in patients)
            within = Counter(split_of.get(other) for other in stratum)
            # Empty splits first, then those without this kind of patient, then by shortfall.
            need = [
                (overall[s] > 0, within[s] > 0, within[s] and (within[s] + 0.5) / share[s])
                for s in _FILL_ORDER
            ]
            split_of[patient] = _FILL_ORDER[need.index(min(need))]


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
        by_content[video.fingerprint].append(video)
    groups = [(f"patient {patient} is", group) for patient, group in by_patient.items()]
    groups += [("the same video is", group) for group in by_content.values()]
    return [
        f"Leakage: {what} in more than one split: "
        f"{listed([f'{video.name} ({video.split})' for video in group])}. {fix}"
        for what, group in groups
        if len({video.split for video in group}) > 1
    ]


def encoder_leaks(
    card: EncoderCard, folder: Path, dataset: str, videos: Sequence[Video | IndexedVideo]
) -> list[str]:
    """Held-out patients that the encoder in `folder` was pre-trained on."""
    # Content says who a video belongs to now; a patient's id means something only in its data set.
    owner = {video.fingerprint: video.patient for video in videos}
    seen = {
        owner.get(video.fingerprint, video.patient if video.dataset == dataset else None)
        for video in card.seen
    }
    exposed = {(v.patient, v.split) for v in videos if v.split != "train" and v.patient in seen}
    return [
        f"Leakage: the encoder {folder} was pre-trained on patient {patient}, who is in the "
        f"{split} split. Move the patient to train, or leave this encoder out."
        for patient, split in sorted(exposed)
    ]
