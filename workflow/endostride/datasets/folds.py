"""Makes the folds of a cross-validation.

Each patient is tested in one fold, and trains or validates in the others. `splits.py` does the
stratifying.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from natsort import natsorted

from endostride.config.base import SPLITS, Split
from endostride.config.schema import SplitSettings
from endostride.datasets.splits import Findings, Placement, deal, known_splits, placed, read_saved
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Video
from endostride.formats.versions import Document

MOST_FOLDS = 20


class SavedFolds(Document):
    """The saved folds of a data set. They are only ever appended to, as a saved split is."""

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
    """Returns the folds saved at `path`, with any new `videos` added. Nothing is written.

    `settings.folds` is their number, or "site" for one fold for each site.
    """
    before = read_saved(SavedFolds, path, settings)
    saved = before.folds if before else {}
    known = {fold: known_splits(placements, videos) for fold, placements in saved.items()}
    if isinstance(settings.folds, int):
        names = [str(number + 1) for number in range(settings.folds)]
        fold_of = _test_folds(known)
        deal(fold_of, videos, findings, dict.fromkeys(names, 1), settings.seed)
    else:
        fold_of = _sites(videos)
        names = natsorted(set(fold_of.values()))

    patients = {video.patient for video in videos}
    shares = {"train": 1 - settings.val, "val": settings.val}
    folds = {}
    for fold in names:
        tested = {patient for patient in patients if fold_of[patient] == fold}
        known_split_of = known.get(fold, {})
        _require_same_test_patients(known_split_of, patients, tested, path)
        split_of = dict.fromkeys(tested, "test") | known_split_of
        others = [video for video in videos if video.patient not in tested]
        deal(split_of, others, findings, shares, f"{settings.seed}/{fold}")
        if len({split_of[patient] for patient in patients}) < len(SPLITS):
            raise StudyError(
                f"The {len(patients)} patient(s) are too few for split.folds: {settings.folds}, "
                "since each fold needs some to train on, to validate on and to test. Add patients, "
                "or use fewer folds."
            )
        folds[fold] = placed(saved.get(fold, {}), videos, split_of)
    by_default = by_default or bool(before and before.by_default)
    return SavedFolds(settings=settings, folds=folds, by_default=by_default)


def _test_folds(known: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Returns the fold that tests each patient, given the patients' splits in each fold."""
    return {
        patient: fold
        for fold, split_of in known.items()
        for patient, split in split_of.items()
        if split == "test"
    }


def _require_same_test_patients(
    known_split_of: Mapping[str, str], patients: set[str], tested: set[str], path: Path
) -> None:
    """Raises a StudyError if a saved patient would enter or leave a fold's test split."""
    for patient, split in known_split_of.items():
        was_tested = split == "test"
        if patient in patients and was_tested != (patient in tested):
            raise StudyError(
                f"The folds in {path} no longer agree with the patients or their sites. Delete it "
                "to split afresh; the encoders are then trained again."
            )


def published_folds(
    videos: Sequence[Video],
    published: Mapping[str, Mapping[str, Split]],
    settings: SplitSettings,
    warnings: list[str],
) -> SavedFolds:
    """Returns those of the `published` folds that test any of the `videos`.

    For each other fold, a line is added to `warnings`.
    """
    unlisted = [
        video.name
        for video in videos
        if any(video.name not in split_of for split_of in published.values())
    ]
    if unlisted:
        raise StudyError(f"The published folds lack {listed(unlisted)}. Leave those videos out.")
    folds = {}
    for fold, split_of in published.items():
        present = {split_of[video.name] for video in videos}
        if "test" not in present:
            warnings.append(
                f"The published fold {fold} tests none of these videos, and is left out."
            )
            continue
        for needed in ("train", "val"):
            if needed not in present:
                candidates = [name for name, split in split_of.items() if split == needed]
                raise StudyError(
                    f"The published fold {fold} has no {needed} video in this study. Add one "
                    f"of {listed(candidates, 4)}."
                )
        folds[fold] = placed({}, videos, {video.patient: split_of[video.name] for video in videos})
    return SavedFolds(settings=settings, folds=folds)


def _sites(videos: Sequence[Video]) -> dict[str, str]:
    """Returns each patient's site. Raises a StudyError if the sites cannot serve as folds."""
    site_of: dict[str, str] = {}
    if missing := [video.name for video in videos if not video.site]:
        raise StudyError(f"split.folds is site, but {listed(missing)} have none. Fill in site.")
    for video in videos:
        if site_of.setdefault(video.patient, video.site or "") != video.site:
            raise StudyError(
                f"split.folds is site, but patient {video.patient} was seen at {video.site} and at "
                f"{site_of[video.patient]}. Give their videos one site, or leave some out."
            )
    count = len(set(site_of.values()))
    if not 2 <= count <= MOST_FOLDS:
        raise StudyError(
            f"split.folds is site, and there are {count} site(s); 2 to {MOST_FOLDS} are needed. "
            "Write a number of folds instead."
        )
    return site_of
