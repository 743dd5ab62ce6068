"""unusable.csv, and what the contact sheet, pre-training and `score` make of its stretches."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from endostride.cli import main
from endostride.config.load import load_config
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore
from endostride.jobs import paths
from endostride.report.methods.skipping import skipping_sentences
from endostride.running.leftovers import leftovers
from endostride.running.plans import build_plan
from endostride.running.unusable import summary_of
from endostride.stages.skipping import training_videos
from support.planting import sharp_footage
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    due,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)
from support.videos import write_video

TABLE = paths.RESULTS / "unusable.csv"
FRAMES = (*DATA_RULES, "write_contact_sheets")


def config(**pretrain):
    archive = {"archive": {"kind": "sheet", "videos": "archive.csv"}}
    chosen = {"datasets": ["mine", "archive"], "skip": ["blank", "frozen"]} | pretrain
    return small(NO_EXTRAS, strides=[1], datasets=archive, pretrain=chosen, frames={"size": 64})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The test video v4 ends in black. The archive has its own v4, and a video that is black."""
    folder = tmp_path_factory.mktemp("skipping")
    write_sheet_study(folder)
    for number in range(5):
        frames = sharp_footage(number, 40)
        frames[15:25, 20:44, 20:44] = (250, 250, 40)
        if number == 4:
            frames[28:] = 0
        write_video(folder / f"{number}.mp4", frames)
    frames = sharp_footage(8, 100)
    frames[23:73] = frames[23]
    write_video(folder / "held.mp4", frames)
    write_video(folder / "black.mp4", np.zeros_like(frames))
    (folder / "archive.csv").write_text("video,path,patient\nv4,held.mp4,a\nblack,black.mp4,b\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_jobs(planned(config()), *FRAMES)
    return folder


@pytest.fixture
def plan(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return planned(config())


def test_the_table_and_the_page_cover_the_archive_too(plan):
    table = pd.read_csv(TABLE)
    assert table[["video", "start", "end", "reason"]].to_numpy().tolist() == [
        ["archive/black", 0, 4, "blank"],
        ["archive/v4", 0.92, 2.92, "frozen"],
        ["v4", 1.12, 1.6, "blank"],
    ]
    assert summary_of(TABLE).splitlines()[1:] == [
        "  archive/black: 100 % blank",
        "  archive/v4: 50 % frozen",
        "  v4: 30 % blank",
    ]
    page = paths.CONTACT_SHEETS.read_text()
    assert "1.6 s, blank" in page
    assert "frozen, 0.9 to 2.9 s" in page


def test_only_a_store_without_a_sound_file_is_looked_at_again(plan):
    before = TABLE.read_text()
    lost, damaged, *others = sorted((paths.RESULTS / "unusable").iterdir())
    dates = [file.stat().st_mtime_ns for file in others]
    lost.unlink()
    damaged.write_text("{")
    TABLE.unlink()
    assert [job.rule for job in run_jobs(plan, *FRAMES)] == ["write_contact_sheets"]
    assert TABLE.read_text() == before
    assert [file.stat().st_mtime_ns for file in others] == dates
    assert not [file for file in leftovers([plan], []) if file.parent.name == "unusable"]


def test_a_renamed_video_of_the_archive_rewrites_the_table(plan):
    sheet = Path("archive.csv").read_text()
    Path("archive.csv").write_text(sheet.replace("v4,", "other,"))
    renamed = build_plan(load_config(config()))
    Path("archive.csv").write_text(sheet)
    assert "write_contact_sheets" in [job.rule for job in due(renamed)]


@pytest.mark.parametrize("objective", ["videomae", "msn"])
def test_pre_training_reads_no_skipped_frame(plan, monkeypatch, objective):
    settings = config()
    if objective == "msn":
        kept = {key: settings["pretrain"][key] for key in ("datasets", "skip")}
        views = {"focal_size": 16, "focal_views": 1, "every": 4}
        settings["pretrain"] = kept | views | {"objective": "msn", "epochs": 1, "batch_size": 16}
    read = {}
    verified = FrameStore._verified

    def noting(store, positions):
        positions = list(positions)
        if store.gaps:  # The check for leaks reads the whole store, as it should.
            read.setdefault(store.gaps, set()).update(positions)
        return verified(store, positions)

    monkeypatch.setattr(FrameStore, "_verified", noting)
    (job,) = run_jobs(planned(settings), "pretrain")
    assert job.output.exists()
    assert list(read) == [((23, 73),)]
    assert read[((23, 73),)].isdisjoint(range(23, 73))


def test_only_the_named_reasons_are_skipped(plan):
    (job,) = planned(config(skip=["frozen"])).of("pretrain")
    assert [store.gaps for store in training_videos(job) if store.gaps] == [((23, 73),)]


def test_nothing_left_is_an_error(plan):
    (job,) = plan.of("pretrain")
    black = [store for store in job.stores if store.name.startswith("black")]
    with pytest.raises(StudyError, match=r"leaves nothing to train on.* 100 of the 100 frames"):
        training_videos(job.model_copy(update={"stores": black}))


def test_the_detector_names_only_encoders_that_skip(plan, monkeypatch):
    def names():
        plans = [build_plan(load_config(config(skip=skip))) for skip in (["blank"], [])]
        return [plan.of("pretrain")[0].name for plan in plans]

    skipping, plain = names()
    monkeypatch.setattr("endostride.study.encoders.DETECTOR_VERSION", 1000)
    assert [name in (skipping, plain) for name in names()] == [False, True]


def test_the_methods_name_what_was_skipped():
    (sentence,) = skipping_sentences(load_config(config()).arms)
    assert "or frozen (a held picture) were left out of pre-training" in sentence
    assert not list(skipping_sentences(load_config(config(skip=[])).arms))


def test_a_test_keeps_its_black_clips_and_score_marks_them(plan, tmp_path):
    run_jobs(plan, *ENCODER_RULES, *EVALUATION_RULES)
    embedded = list(paths.EMBEDDINGS.rglob("v[34]-*.parquet"))
    assert len(embedded) == 2
    assert len({len(pd.read_parquet(file)) for file in embedded}) == 1

    for out in ("scores.csv", "scores.csv", "page.html"):  # It may replace its own table.
        assert main(["score", "held.mp4", "--out", str(tmp_path / out)]) == 0
    scores = pd.read_csv(tmp_path / "scores.csv").fillna("")
    is_held = scores["end_time"].between(0.91, 2.9)
    assert scores["unusable"].tolist() == np.where(is_held, "frozen", "").tolist()
    assert "<title>frozen</title>" in (tmp_path / "page.html").read_text()
