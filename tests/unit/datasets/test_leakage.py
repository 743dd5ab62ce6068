"""Splits, and everything that must fail a run because it leaks."""

import json
import shutil
from itertools import combinations
from pathlib import Path

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endostride.config.load import load_config
from endostride.data.decoding import decode_source
from endostride.data.duplicates import shared_footage
from endostride.data.images import Packer
from endostride.datasets.splits import assign_splits
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.formats.frames import FrameStore, StoredFrame, write_frames
from support.studies import (
    DATA_RULES,
    edit,
    folders,
    planned,
    run_jobs,
    small,
    snakemake,
    write_sheet_study,
)
from support.videos import footage, write_video

SETTINGS = load_config({}).split


def videos_of(patients):
    return [
        Video(name=f"v{n}", patient=f"p{p}", source=Path(), fingerprint=str(n))
        for n, p in enumerate(patients)
    ]


@given(
    st.lists(st.integers(0, 30), max_size=30),
    st.lists(st.integers(0, 40), max_size=9),
    st.sets(st.integers(0, 40)),
)
def test_a_split_is_by_patient_stratified_and_only_grows(
    tmp_path_factory, first, later, with_polyp
):
    path, first = tmp_path_factory.mktemp("split") / "split.json", [0, 1, 2, *first]

    def has_polyp(video):
        return ["polyp"] if int(video.patient[1:]) in with_polyp else []

    before = assign_splits(videos_of(first), has_polyp, SETTINGS, path)
    assert len({placed.split for placed in before.videos.values()}) == 3
    positive_splits = {before.videos[v.name].split for v in videos_of(first) if has_polyp(v)}
    assert len(positive_splits) == min(3, len(with_polyp & set(first)))
    before.write(path)
    after = assign_splits(videos_of(first + later), has_polyp, SETTINGS, path).videos
    assert before.videos.items() <= after.items()
    assert len({(placed.patient, placed.split) for placed in after.values()}) == len(
        set(first + later)
    )


def test_two_patients_cannot_be_split(tmp_path):
    with pytest.raises(StudyError, match=r"2 patient.*val empty"):
        assign_splits(videos_of([0, 1, 1]), lambda _: (), SETTINGS, tmp_path / "split.json")


@pytest.fixture
def study(here):
    write_sheet_study(here)
    return here


def test_a_patient_in_two_splits_is_refused_in_any_letter_case(study):
    sheet = study / "videos.csv"
    sheet.write_text(sheet.read_text().replace(",p4", ",P0"))
    with pytest.raises(StudyError, match=r"patient p0 is in more .* v0 \(train\), v4 \(test\)"):
        planned(small())


def test_a_copied_file_is_refused(study):
    shutil.copy("0.mp4", "4.mp4")
    with pytest.raises(StudyError, match=r"the same video .* v0 \(train\), v4 \(test\)"):
        planned(small())


def test_a_trimmed_resized_and_reencoded_copy_is_refused_before_training(study):
    write_video(study / "0.mp4", footage(50, 120))
    write_video(
        study / "4.mp4", [cv2.resize(f, (96, 80)) for f in footage(50, 120)[33:90]], "mpeg4"
    )
    output = snakemake(study, small(), "encoders", "--keep-going", succeeds=False)
    assert "v0 (train) and v4 (test) show the same footage" in output
    assert not (study / "logs/pretrain").exists()


def test_real_videos_match_their_own_copies_and_no_other(reference, tmp_path):
    sources = sorted((reference / "data/polypgen/videos").glob("*.mp4"))

    def stored(source):
        write_frames(
            tmp_path / f"{source.stem}.arrow", *decode_source(source, None, Packer(64, 90))
        )
        return FrameStore(tmp_path / f"{source.stem}.arrow")

    stores = list(map(stored, sources))
    stores.append(stored(write_video(tmp_path / "copy.mp4", stores[3].decode(range(5, 30)), fps=5)))
    assert list(shared_footage(stores, combinations(range(16), 2))) == [(3, 15)]


def test_an_encoder_that_saw_a_test_patient_is_refused(study):
    plan = planned(small(strides=[1]))
    run_jobs(plan, *DATA_RULES, "pretrain")
    old = {"kind": "saved", "path": str(folders(plan)[0])}
    reusing = small(baselines=["old"], encoders={"old": old})
    assert planned(reusing).study.rows[-1].encoder == "old"
    # Renamed as well, so that only its content can give the video away.
    sheet = study / "videos.csv"
    sheet.write_text(sheet.read_text().replace("p1,train", "someone,test"))
    with pytest.raises(
        StudyError, match="pre-trained on patient someone, who is in the test split"
    ):
        planned(reusing)


@pytest.mark.slow
def test_short_copies_are_found_beside_an_hour_long_video_and_inside_it(reference, tmp_path):
    def stored(name, info, frames):
        write_frames(tmp_path / name, info, frames)
        return FrameStore(tmp_path / name)

    packer, stores = Packer(64, 90), []
    for number, source in enumerate(sorted((reference / "data/polypgen/videos").glob("*.mp4"))):
        stores.append(whole := stored(f"{number}", *decode_source(source, None, packer)))
        rest = whole.decode(range(len(whole) // 5, len(whole)))
        copy = write_video(tmp_path / "copy.mp4", rest, fps=round(whole.fps))
        stores.append(stored(f"{number}-copy", *decode_source(copy, None, packer)))
    inside, filler = stores[6], [packer.pack(frame) for frame in footage(0, 97)]
    rows = [filler[number % 97] for number in range(round(3600 * inside.fps))]
    rows[9000 : 9000 + len(inside)] = map(packer.pack, inside.decode(range(len(inside))))
    frames = (StoredFrame(n, n / inside.fps, *row) for n, row in enumerate(rows))
    stores.append(stored("hour", inside.info, frames))
    copies = [(n, n + 1) for n in range(0, 30, 2)]
    found = shared_footage(stores, [*copies, *((n, 30) for n in range(0, 30, 2))])
    assert list(found) == [*copies, (6, 30)]


@pytest.fixture
def unsplit(study):
    edit(study / "videos.csv", "patient,split", "patient,note")
    return {each.video.name: each.video.split for each in planned(small()).data[0].videos}


@pytest.mark.parametrize("change", [{"seed": 7}, {"test": 0.5}, {"val": 0.1}])
def test_split_settings_that_can_no_longer_apply_are_refused(unsplit, change):
    with pytest.raises(StudyError, match=r"seed: 0\}.*delete results/splits/mine.json to split"):
        planned(small(split=change))
    Path("results/splits/mine.json").unlink()
    assert planned(small(split=change)).study.splits_by_settings


def test_split_settings_that_were_not_applied_are_not_quoted(study):
    given = planned(small(split={"seed": 7})).study
    assert not given.splits_by_settings
    assert "split has no effect here" in given.warnings[0]


@pytest.mark.parametrize("seed", [0, 7])
def test_a_split_of_the_first_release_is_kept_and_says_if_the_settings_differ(unsplit, seed):
    placed = {name: {"patient": f"p{name[1]}", "split": split} for name, split in unsplit.items()}
    saved = {"format": "endostride.splits/1", "videos": placed}
    Path("results/splits/mine.json").write_text(json.dumps(saved))
    for _ in range(2):
        plan = planned(small(split={"seed": seed}))
        assert {each.video.name: each.video.split for each in plan.data[0].videos} == unsplit
        is_warned = any("split" in each for each in plan.study.warnings)
        assert plan.study.splits_by_settings == (not is_warned) == (seed == 0)


def test_renaming_a_video_and_its_patient_moves_nothing(unsplit, study):
    for name in unsplit:
        edit(study / "videos.csv", f"{name},{name[1]}.mp4,p", f"{name}x,{name[1]}.mp4,q")
    videos = planned(small(datasets={"mine": {"labels": None}})).data[0].videos
    assert {each.video.name[:2]: each.video.split for each in videos} == unsplit


def test_a_corrected_patient_is_told_how_to_split_afresh(unsplit, study):
    train, test = (next(n[1] for n in unsplit if unsplit[n] == s) for s in ("train", "test"))
    edit(study / "videos.csv", f",p{test}", f",p{train}")
    with pytest.raises(StudyError, match=r"more than one split.*delete results/splits/mine.json"):
        planned(small())
    Path("results/splits/mine.json").unlink()
    planned(small())
