from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from endostride.config.schema import SplitSettings
from endostride.datasets.folds import assign_folds
from endostride.datasets.splits import assign_splits
from endostride.errors import StudyError
from endostride.formats.dataset import Video


def cohort(patients, sites=3):
    """Every fourth patient has two videos."""
    return [
        Video(
            name=f"{n}.{k}",
            patient=str(n),
            site=f"S{n % sites}",
            source="v",
            fingerprint=f"{n}.{k}",
        )
        for n in range(patients)
        for k in range(1 + (n % 4 == 0))
    ]


def findings(video):
    return ["polyp"] if int(video.patient) % 5 < 2 else []


def folds_of(videos, folds, seed=0, path=Path("not saved")):
    return assign_folds(
        videos, findings, SplitSettings(val=0.2, test=0.2, seed=seed, folds=folds), path
    )


def fold_by_patient(saved):
    tested = [
        (p.patient, f) for f, own in saved.folds.items() for p in own.values() if p.split == "test"
    ]
    assert len(set(tested)) == len(dict(tested))
    return dict(tested)


@given(st.integers(10, 70), st.integers(2, 6), st.integers(0, 99))
def test_each_patient_is_tested_once_and_labels_and_sites_are_spread(patients, folds, seed):
    videos = cohort(patients)
    saved = folds_of(videos, folds, seed)
    fold_of = fold_by_patient(saved)
    assert len(fold_of) == patients
    for own in saved.folds.values():
        assert len({(p.patient, p.split) for p in own.values()}) == patients
        assert {p.split for p in own.values()} == {"train", "val", "test"}

    def spread(group):
        counts = Counter(fold_of[patient] for patient in {video.patient for video in group})
        return max(counts.values()) - min(counts[fold] for fold in saved.folds)

    assert spread(videos) <= 1
    assert spread(filter(findings, videos)) <= 1
    for site in ("S0", "S1", "S2"):
        assert spread(video for video in videos if video.site == site) <= 3


def test_saved_folds_keep_their_patients_when_more_come(tmp_path):
    before = folds_of(cohort(20), 4)
    before.write(path := tmp_path / "folds.json")
    after = folds_of(cohort(27), 4, path=path)
    assert all(before.folds[fold].items() <= own.items() for fold, own in after.folds.items())
    assert len(fold_by_patient(after)) == 27
    with pytest.raises(StudyError, match="Set them back, or delete"):
        folds_of(cohort(20), 4, seed=1, path=path)


def test_a_site_is_absent_from_its_own_folds_training():
    assert fold_by_patient(folds_of(cohort(12), "site")) == {str(n): f"S{n % 3}" for n in range(12)}


@pytest.mark.parametrize(
    ("videos", "folds", "message"),
    [
        (cohort(4), 5, "too few for split.folds"),
        (cohort(9, sites=1), "site", "there are 1 site"),
        ([v.model_copy(update={"site": None}) for v in cohort(9)], "site", "Fill in site"),
        ([v.model_copy(update={"site": v.name[-1]}) for v in cohort(9)], "site", "was seen at"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(videos, folds, message):
    with pytest.raises(StudyError, match=message):
        folds_of(videos, folds)


@given(st.integers(0, 99))
def test_a_fixed_split_has_both_classes_of_both_sites_in_test(seed):
    videos, settings = cohort(40, sites=2), SplitSettings(val=0.2, test=0.25, seed=seed)
    split = assign_splits(videos, findings, settings, Path("not saved")).videos
    assert len({(v.site, *findings(v)) for v in videos if split[v.name].split == "test"}) == 4
