"""Cross-validation: each patient is tested in one fold, and trains or validates in the others."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from natsort import natsorted

from endostride.config.base import Split
from endostride.config.schema import SplitSettings
from endostride.datasets.splits import Findings, Placement, deal, known_splits, placed, read_saved
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Video
from endostride.formats.versions import Document

MOST_FOLDS = 20


class SavedFolds(Document):
    """Only ever appended to, as a saved split is."""

    KIND = "folds"

    settings: SplitSettings
    folds: dict[str, dict[str, Placement]]
    """Each fold's whole split, by video."""
    by_default: bool = False
    """Whether the study got them without asking. It then keeps them unless it is told otherwise."""


def assign_folds(
    videos: Sequence[Video],
    findings: Findings,
    settings: SplitSettings,
    path: Path,
    by_default: bool = False,
) -> SavedFolds:
    """The folds saved at `path`, with any new `videos` added. Nothing is written."""
    saved = before.folds if (before := read_saved(SavedFolds, path, settings)) else {}
    known = {fold: known_splits(each, videos) for fold, each in saved.items()}
    if isinstance(settings.folds, int):
        names = [str(number + 1) for number in range(settings.folds)]
        fold_of = {p: fold for fold, each in known.items() for p in each if each[p] == "test"}
        deal(fold_of, videos, findings, dict.fromkeys(names, 1), settings.seed)
    else:
        fold_of = _sites(videos)
        names = natsorted(set(fold_of.values()))
    folds, patients = {}, {video.patient for video in videos}
    for fold in names:
        split_of = {patient: "test" for patient in patients if fold_of[patient] == fold}
        if any(
            (p in split_of) != (each == "test")
            for p, each in known.get(fold, {}).items()
            if p in patients
        ):
            raise StudyError(
                f"The folds in {path} no longer agree with the patients or their sites. Delete it "
                "to split afresh; the encoders are then trained again."
            )
        others = [video for video in videos if video.patient not in split_of]
        split_of |= known.get(fold, {})
        shares = {"train": 1 - settings.val, "val": settings.val}
        deal(split_of, others, findings, shares, f"{settings.seed}/{fold}")
        if len({split_of[patient] for patient in patients}) < 3:
            raise StudyError(
                f"The {len(patients)} patient(s) are too few for split.folds: {settings.folds}, "
                "since each fold needs some to train on, to validate on and to test. Add patients, "
                "or use fewer folds."
            )
        folds[fold] = placed(saved.get(fold, {}), videos, split_of)
    by_default = by_default or bool(before and before.by_default)
    return SavedFolds(settings=settings, folds=folds, by_default=by_default)


def published_folds(
    videos: Sequence[Video],
    published: Mapping[str, Mapping[str, Split]],
    settings: SplitSettings,
    warnings: list[str],
) -> SavedFolds:
    """Those that test any of `videos`."""
    folds = {}
    if strangers := [v.name for v in videos if not all(v.name in f for f in published.values())]:
        raise StudyError(f"The published folds lack {listed(strangers)}. Leave those videos out.")
    for fold, split_of in published.items():
        if "test" not in (present := {split_of[video.name] for video in videos}):
            warnings.append(
                f"The published fold {fold} tests none of these videos, and is left out."
            )
            continue
        for split in sorted({"train", "val"} - present)[:1]:
            raise StudyError(
                f"The published fold {fold} has no {split} video in this study. Add one "
                f"of {listed([name for name, each in split_of.items() if each == split], 4)}."
            )
        folds[fold] = placed({}, videos, {video.patient: split_of[video.name] for video in videos})
    return SavedFolds(settings=settings, folds=folds)


def _sites(videos: Sequence[Video]) -> dict[str, str]:
    """By patient."""
    site_of: dict[str, str] = {}
    if missing := [video.name for video in videos if not video.site]:
        raise StudyError(f"split.folds is site, but {listed(missing)} have none. Fill in site.")
    for video in videos:
        if site_of.setdefault(video.patient, video.site or "") != video.site:
            raise StudyError(
                f"split.folds is site, but patient {video.patient} was seen at {video.site} and at "
                f"{site_of[video.patient]}. Give their videos one site, or leave some out."
            )
    if not 2 <= (count := len(set(site_of.values()))) <= MOST_FOLDS:
        raise StudyError(
            f"split.folds is site, and there are {count} site(s); 2 to {MOST_FOLDS} are needed. "
            "Write a number of folds instead."
        )
    return site_of
