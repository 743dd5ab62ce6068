"""Archives, videos that are only pre-trained on, and tasks on several data sets."""

from pathlib import Path

import pytest

from endostride.errors import StudyError
from support.studies import (
    DATA_RULES,
    NO_EXTRAS,
    due,
    edit,
    planned,
    rules,
    run_jobs,
    small,
    write_sheet_study,
)
from support.videos import footage, write_video

STUDY = small(NO_EXTRAS, strides=[1], evaluate={"tasks": ["polyp"], "probes": ["linear"]})
WITH_ARCHIVE = small(
    STUDY,
    datasets={"archive": {"kind": "sheet", "videos": "archive.csv"}},
    pretrain={"datasets": ["mine", "archive"]},
)


@pytest.fixture
def sheets(here):
    write_sheet_study(here)
    for number in (20, 21):
        write_video(here / f"{number}.mp4", footage(number))
    Path("archive.csv").write_text("video,path,patient\na,20.mp4,x\nb,21.mp4,y\n")


def seen(job):
    return sorted(video.name for video in job.card.seen)


def test_an_archive_is_trained_on_whole_beside_the_training_patients(sheets):
    (job,) = planned(WITH_ARCHIVE).of("pretrain")
    assert seen(job) == ["a", "b", "v0", "v1"]
    reordered = small(WITH_ARCHIVE, pretrain={"datasets": ["archive", "mine"]})
    assert planned(reordered).of("pretrain")[0].name == job.name
    named = small(STUDY, pretrain={"datasets": ["mine"]})
    assert planned(named).of("pretrain")[0].name == planned(STUDY).of("pretrain")[0].name


def test_an_encoder_is_trained_once_if_no_fold_changes_its_corpus(sheets):
    in_folds = small(WITH_ARCHIVE, split={"folds": 3})
    assert len(planned(in_folds).of("pretrain")) == 3
    plan = planned(small(in_folds, pretrain={"datasets": ["archive"]}))
    assert [seen(job) for job in plan.of("pretrain")] == [["a", "b"]]
    assert (len(plan.of("embed")), len(plan.of("evaluate_linear"))) == (1, 3)


def mark_for_pretraining(patient):
    rows = [f"v{number},{number}.mp4,p{number}," for number in range(5)]
    rows.append(f"extra,20.mp4,{patient},Pretrain")
    Path("videos.csv").write_text("\n".join(["video,path,patient,split", *rows]) + "\n")


def test_a_video_marked_pretrain_is_never_split_or_scored(sheets):
    mark_for_pretraining("x")
    plan = planned(small(STUDY, split={"folds": 3}))
    assert all("extra" in seen(job) for job in plan.of("pretrain"))
    assert not any("extra" in job.stores for job in plan.of("embed"))
    assert "extra" not in Path("results/splits/mine.3-folds.json").read_text()


def test_a_tested_patients_video_that_is_marked_pretrain_stops_the_run(sheets):
    mark_for_pretraining("P2")
    with pytest.raises(StudyError, match=r"marked pretrain.* patient p2, who is in fold"):
        planned(small(STUDY, split={"folds": 3}, different_people=["mine"]))


@pytest.mark.parametrize("row", ["c,4.mp4,z", "c,22.mp4,p4"])
def test_a_test_patients_video_in_the_archive_stops_the_plan(sheets, row):
    write_video(Path("22.mp4"), footage(22))
    edit(Path("archive.csv"), "b,21.mp4,y", row)
    with pytest.raises(StudyError, match=r"Leakage: .*archive.* patient p4, who is in the test"):
        planned(WITH_ARCHIVE)


def test_a_reencoded_test_video_in_the_archive_stops_the_run_before_training(sheets):
    frames = footage(4)
    frames[15:25, 20:44, 20:44] = (250, 250, 40)
    write_video(Path("21.mp4"), frames[3:])
    with pytest.raises(StudyError, match="v4, which is in the test split, shows the same footage"):
        run_jobs(planned(WITH_ARCHIVE), *DATA_RULES, "pretrain")
    assert not list(Path("results").glob("encoders/*/*/encoder.json"))


def test_a_task_on_another_data_set_redoes_nothing_for_the_first(sheets):
    config = small(STUDY, pretrain=False, baselines=["colour"])
    first = planned(config)
    run_jobs(first, *DATA_RULES, "prepare_baseline", "embed_colour", "evaluate_linear")
    Path("second").mkdir()
    write_sheet_study(Path("second"))
    second = {"kind": "sheet", "videos": "second/videos.csv", "labels": "second/labels.csv"}
    both = planned(
        small(
            config,
            datasets={"second": second},
            tasks={"again": {"dataset": "second", "columns": ["polyp"]}},
            evaluate={"tasks": ["polyp", "again"]},
        )
    )
    finished = {job.output for job in first.jobs if job.rule != "project_umap"}
    assert finished <= {job.output for job in both.jobs}
    assert not finished & {job.output for job in due(both)}
    assert "evaluate_linear" in rules(due(both))
