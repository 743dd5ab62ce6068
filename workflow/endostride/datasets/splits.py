"""Splits by patient, and the refusal of splits that leak."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from endostride.config.base import SPLITS, Record, Split
from endostride.config.schema import SplitSettings
from endostride.errors import StudyError, listed
from endostride.formats.dataset import IndexedVideo, Video
from endostride.formats.encoder import EncoderCard
from endostride.formats.versions import Document

_FILL_ORDER: tuple[Split, ...] = ("train", "test", "val")


class Placement(Record):
    patient: str
    split: Split


class SavedSplit(Document):
    """Only ever appended to: a moved video would leak into encoders that are already trained."""

    KIND = "splits"

    videos: dict[str, Placement]


def assign_splits(
    videos: Sequence[Video],
    has_polyp: Callable[[Video], bool | None],
    settings: SplitSettings,
    path: Path,
) -> SavedSplit:
    """The split saved at `path`, with any new `videos` added. Nothing is written."""
    saved = dict(SavedSplit.read(path).videos) if path.exists() else {}
    split_of = {placed.patient: placed.split for placed in saved.values()}
    split_of |= {video.patient: saved[video.name].split for video in videos if video.name in saved}
    patients = {video.patient for video in videos}
    if patients - split_of.keys():
        positive = {video.patient for video in videos if has_polyp(video)}
        _place_new_patients(split_of, patients, positive, settings)
    for video in videos:
        saved.setdefault(
            video.name, Placement(patient=video.patient, split=split_of[video.patient])
        )
    if empty := set(SPLITS) - {saved[video.name].split for video in videos}:
        fix = f"Delete {path} to split afresh." if len(patients) >= 3 else "Add patients."
        raise StudyError(
            f"The {len(patients)} patient(s) leave {' and '.join(sorted(empty))} empty. "
            f"{fix} Or give the sheet a split column."
        )
    return SavedSplit(videos=saved)


def _place_new_patients(
    split_of: dict[str, Split], patients: set[str], positive: set[str], settings: SplitSettings
) -> None:
    share = {"train": 1 - settings.val - settings.test, "val": settings.val, "test": settings.test}

    def shuffled(patient: str) -> bytes:
        return hashlib.sha256(f"{settings.seed}/{patient}".encode()).digest()

    for stratum in (positive, patients - positive):
        for patient in sorted(stratum - split_of.keys(), key=shuffled):
            overall = Counter(split_of.get(other) for other in patients)
            within = Counter(split_of.get(other) for other in stratum)
            # Empty splits first, then those without this kind of patient, then by shortfall.
            need = [
                (overall[s] > 0, within[s] > 0, within[s] and (within[s] + 0.5) / share[s])
                for s in _FILL_ORDER
            ]
            split_of[patient] = _FILL_ORDER[need.index(min(need))]


def leaks(videos: Sequence[Video]) -> list[str]:
    """Patients, and identical sources, that are in more than one split."""
    by_patient, by_content = defaultdict(list), defaultdict(list)
    for video in videos:
        by_patient[video.patient].append(video)
        by_content[video.fingerprint].append(video)
    groups = [(f"patient {patient} is", group) for patient, group in by_patient.items()]
    groups += [("the same video is", group) for group in by_content.values()]
    return [
        f"Leakage: {what} in more than one split: "
        f"{listed([f'{video.name} ({video.split})' for video in group])}. "
        "Put these videos in one split."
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
