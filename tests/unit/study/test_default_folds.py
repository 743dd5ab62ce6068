"""A study that pre-trains nothing tests every patient, unless it has a split already."""

import pandas as pd
import pytest
import yaml

from endostride.cli import main
from endostride.config.architectures import image_architecture
from endostride.formats.encoder import CARD, EncoderCard
from support.studies import NO_EXTRAS, planned, small, write_sheet_study

PRETRAINING = small(NO_EXTRAS, strides=[1], baselines=["colour"], evaluate={"tasks": ["polyp"]})
COMPARING = PRETRAINING | {"pretrain": False}


def write_without_splits(folder, patients):
    write_sheet_study(folder, splits=["train"] * patients)
    pd.read_csv("videos.csv").drop(columns="split").to_csv("videos.csv", index=False)


@pytest.fixture
def ten_patients(here):
    write_without_splits(here, 10)


def patients_tested(plan):
    videos = [stored.video for data in plan.data for stored in data.videos]
    return {video.patient for video in videos if video.split == "test"}


def test_folds_are_chosen_said_and_kept(ten_patients, here, capsys):
    (here / "study.yaml").write_text(yaml.safe_dump(COMPARING))
    assert main(["check"]) == 0
    told = capsys.readouterr().out
    assert "5 folds were chosen" in told
    assert "test them all" not in told

    plan = planned(COMPARING)
    assert plan.study.config.split.folds == 5
    assert len(patients_tested(plan)) == 10
    assert not plan.study.warnings
    assert planned(small(COMPARING, split={"folds": 5})).study.name == plan.study.name

    later = planned(PRETRAINING)
    assert patients_tested(later) == patients_tested(plan)
    assert "each encoder is pre-trained 5 times" in later.names.notices[0]
    assert len(patients_tested(planned(small(PRETRAINING, split={"folds": None})))) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"split": {"folds": None}},
        {"split": {"folds": "none"}},
        {"split": {"test": 0.3}},
        {"pretrain": PRETRAINING["pretrain"]},
        {"studies": ["stride", "msn"]},
    ],
)
def test_a_fixed_split_is_given_when_asked_for_and_is_kept(ten_patients, change):
    fixed = planned(COMPARING | change)
    assert fixed.study.config.split.folds is None
    assert len(patients_tested(fixed)) == 3
    assert patients_tested(planned(COMPARING)) == patients_tested(fixed)


def test_nine_patients_get_no_folds(here):
    write_without_splits(here, 9)
    assert not planned(COMPARING).study.folds


def test_data_with_a_split_of_their_own_get_no_folds(here):
    write_sheet_study(here, ["train"] * 6 + ["val", "test"] * 2)
    assert not planned(COMPARING).study.folds


def test_folds_that_were_asked_for_do_not_outlive_the_setting(ten_patients):
    planned(small(PRETRAINING, split={"folds": 5}))
    assert not planned(PRETRAINING).study.folds


def test_an_encoder_that_saw_the_training_patients_keeps_the_fixed_split(ten_patients, here):
    earlier = planned(PRETRAINING)
    seen = earlier.of("pretrain")[0].card.seen
    shape = image_architecture("tiny", 32)
    card = EncoderCard(kind="untrained", image_architecture=shape, image_size=32, seen=seen)
    card.write(here / "ours" / CARD)
    (here / "results").rename(here / "another study")
    ours = {"baselines": ["ours"], "encoders": {"ours": {"kind": "saved", "path": "ours"}}}
    assert patients_tested(planned(COMPARING | ours)) == patients_tested(earlier)
