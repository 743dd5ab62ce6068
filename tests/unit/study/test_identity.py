"""Which changes make which jobs run again."""

import os
import shutil
import subprocess
import sys

import cv2
import pytest
from pydantic import create_model

from endostride.config.load import default_settings, load_config
from endostride.config.probes import TemporalSettings
from endostride.errors import StudyError
from endostride.jobs.identity import FACTS, digest
from support.studies import (
    DATA_RULES,
    edit,
    planned,
    rules,
    run_jobs,
    small,
    videomae_settings,
    write_sheet_study,
)
from support.videos import footage, write_video

EVALUATIONS = {"evaluate_linear", "evaluate_anomaly", "evaluate_matrix", "evaluate_controls"}


@pytest.fixture
def new_jobs(here):
    write_sheet_study(here)
    before = {job.output for job in planned(small()).jobs}
    return lambda **change: [j for j in planned(small(change)).jobs if j.output not in before]


def test_a_new_stride_or_seed_trains_only_its_cells(new_jobs):
    cells = [
        job.card for job in new_jobs(strides=[1, 2, 3], seeds=[0, 5]) if job.rule == "pretrain"
    ]
    assert {(card.stride, card.seed) for card in cells} == {(2, 0), (1, 5), (2, 5), (3, 5)}


def test_a_probe_setting_redoes_only_probes(new_jobs):
    assert rules(new_jobs(evaluate={"probe": {"c": [2]}})) == EVALUATIONS - {"evaluate_anomaly"}


def test_an_arm_that_exists_is_not_trained_or_scored_again(new_jobs):
    new = new_jobs(sweep={"pretrain.mask_ratio": [0.5, 0.75]})
    assert {job.settings["mask_ratio"] for job in new if job.rule == "pretrain"} == {0.5}
    trained = {job.output.parent for job in new if job.rule == "pretrain"}
    assert {job.encoder for job in new if job.rule in {"embed", *EVALUATIONS}} == trained


def test_a_new_task_probe_or_metric_redoes_nothing_that_exists(new_jobs, here):
    assert not new_jobs(evaluate={"metrics": ["recall"]})
    probes = ["linear", "euclidean", "mahalanobis", "temporal"]
    assert rules(new_jobs(evaluate={"probes": probes})) == {"train_temporal"}
    again = {"evaluate": {"tasks": ["polyp", "brightness", "again"]}}
    new = new_jobs(**again, tasks={"again": {"columns": ["polyp"]}})
    assert {job.task.name for job in new} == {"again"}


def test_a_training_setting_retrains_but_does_not_extract(new_jobs):
    assert rules(new_jobs(pretrain={"steps": 5})) == EVALUATIONS | {
        "pretrain",
        "embed",
        "project_umap",
    }


def test_resources_order_dates_and_places_redo_nothing(new_jobs, here):
    (here / "moved").mkdir()
    for file in [*here.glob("*.mp4"), *here.glob("*.csv")]:
        shutil.copy(file, here / "moved")
    header, *rows = (here / "videos.csv").read_text().splitlines()
    (here / "moved/videos.csv").write_text("\n".join([header, *reversed(rows)]))
    moved = {"mine": {"videos": "moved/videos.csv", "labels": "moved/labels.csv"}}
    assert not new_jobs(datasets=moved, strides=[3, 1], compute={"workers": 3}, device="auto")


def test_a_corrected_label_redoes_no_decoding_training_or_embedding(new_jobs, here):
    edit(here / "labels.csv", "v0,3,0", "v0,3,1")
    assert rules(new_jobs()) == EVALUATIONS | {"index_dataset", "project_umap"}


def test_other_content_under_the_same_name_and_date_retrains(new_jobs, here):
    stamp = (here / "0.mp4").stat().st_mtime_ns
    os.utime(write_video(here / "0.mp4", footage(99)), ns=(stamp, stamp))
    assert {"extract_frames", "pretrain"} <= rules(new_jobs())


def test_a_new_test_video_trains_nothing(new_jobs, here):
    write_video(here / "new.mp4", footage(99))
    edit(here / "videos.csv", "v0,", "new,new.mp4,p9,test\nv0,")
    assert "extract_frames" in rules(new_jobs())
    assert "pretrain" not in rules(new_jobs())


def test_a_study_outlives_its_sources_but_only_once_they_are_stored(new_jobs, here):
    run_jobs(planned(small()), *DATA_RULES)
    (here / "0.mp4").unlink()
    assert not new_jobs()
    with pytest.raises(StudyError, match=r"0\.mp4 is gone"):
        new_jobs(frames={"quality": 50})


def test_a_source_edited_after_planning_is_refused(here):
    write_sheet_study(here)
    plan = planned(small())
    edit(here / "labels.csv", "v0,3,0", "v0,3,1")
    with pytest.raises(StudyError, match=r"labels\.csv has changed since"):
        run_jobs(plan, *DATA_RULES)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("running.binding", "torch sklearn umap pandas pyarrow av cv2"),
        ("running.plans", "torch sklearn scipy pandas pyarrow av cv2"),
        ("stages.extract_frames", "torch sklearn pandas"),
        ("stages.fit_probe", "torch matplotlib av"),
        ("stages.write_tables", "torch sklearn matplotlib.figure"),  # It measures with a font.
        ("stages.draw_figures", "torch umap"),
        ("stages.pretrain", "sklearn timm transformers matplotlib"),
    ],
)
def test_slow_libraries_are_imported_only_where_they_are_used(module, unwanted):
    parts = "from endostride.config import parts; list(map(parts.probe_named, parts.PROBES))"
    code = f"import sys, endostride.{module}; {parts}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(unwanted.split()) & set(loaded)


@pytest.mark.parametrize("form", ["folder", "file"])
def test_a_source_that_is_emptied_and_then_removed_changes_nothing(here, form):
    write_sheet_study(here)
    (here / "f").mkdir()
    for number, frame in enumerate(footage(0)):
        cv2.imwrite(f"f/{number}.png", frame)
    edit(here / "videos.csv", "0.mp4", "f")
    run_jobs(before := planned(small()), *DATA_RULES)
    if form == "file":
        (here / "1.mp4").write_bytes(b"")
    for image in here.glob("f/*" if form == "folder" else "none"):
        image.rename(here / "f/Thumbs.db")
    assert planned(small()).study.name == before.study.name
    shutil.rmtree(here / "f")
    (here / "1.mp4").unlink()
    assert planned(small()).study.name == before.study.name


def test_a_new_setting_renames_nothing_and_cannot_be_forgotten():
    """A setting that changes results belongs in FACTS; one that does not, in this list."""
    elsewhere = {"MsnSettings": {"corpus"}}
    config = load_config({})
    msn = config.msn
    for record in (
        *(config.clip, videomae_settings(), config.evaluate.probe, config.umap),
        *(msn.pretrain, msn.finetune, TemporalSettings(**default_settings()["probes"]["temporal"])),
    ):
        kind = type(record)
        listed = set(FACTS[kind.__name__].split()) | elsewhere.get(kind.__name__, set())
        assert listed == set(kind.model_fields)
        later = create_model(kind.__name__, __base__=kind, layer=(int, 3))(**record.model_dump())
        assert digest("evaluation", 1, settings=later) == digest("evaluation", 1, settings=record)


def test_a_label_that_the_data_set_lacks_is_refused_before_any_job(here):
    with pytest.raises(StudyError, match=r"no label 'phaze'. Set msn.phases.label to phase"):
        planned({"msn": {"phases": {"label": "phaze"}}}, "msn")


def test_an_msn_baseline_trains_on_the_corpus_that_its_settings_name(here):
    write_sheet_study(here)
    study = small(baselines=["msn"], msn={"pretrain": {"corpus": "unlabelled"}})
    with pytest.raises(StudyError, match="names no unlabelled data set"):
        planned(study)
    plan = planned(small(study, msn={"phases": {"unlabelled": "phantom"}}))
    assert {store.name[:7] for store in plan.of("pretrain")[-1].stores} == {"phantom"}
