"""Seeded designs with folds, sites of one class and rare classes, from videos to the tables."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from endostride.formats.results import read_results
from endostride.jobs import paths
from endostride.metrics.alarms import runs
from support import outputs
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
)
from support.videos import footage, write_video

PATIENTS, FRAMES = 12, 40
RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
RULES += ("write_tables", "score_clinical")
STUDY = small(
    NO_EXTRAS,
    pretrain=False,
    baselines=["colour"],
    clip={"frames": 1},
    tasks={"grade": {"kind": "ordinal"}},
    probes={
        "yes": {"kind": "sklearn.dummy:DummyClassifier", "strategy": "constant", "constant": 1}
    },
    evaluate={"tasks": ["polyp", "grade"], "probes": ["linear", "yes"], "probe": {"c": [0.01, 1]}},
)
ORACLES = {
    ("polyp", "f1"): metrics.f1_score,
    ("polyp", "recall"): metrics.recall_score,
    ("polyp", "precision"): metrics.precision_score,
    ("polyp", "accuracy"): metrics.accuracy_score,
    ("polyp", "balanced_accuracy"): metrics.balanced_accuracy_score,
    ("polyp", "f1_always_positive"): lambda true, _: metrics.f1_score(true, np.ones_like(true)),
    ("grade", "macro_f1"): lambda true, said: metrics.f1_score(true, said, average="macro"),
    ("grade", "mae"): metrics.mean_absolute_error,
    ("grade", "kappa"): lambda true, said: metrics.cohen_kappa_score(
        true, said, labels=range(4), weights="quadratic"
    ),
}


def write_design(folder, rng):
    """Returns the labels. Site D has only normal examinations, and one patient has grade 3."""
    videos = []
    labels = []
    for number in range(PATIENTS):
        site = "ABCD"[number % 4]
        polyp = np.zeros(FRAMES, int)
        if site != "D" and (number < 3 or rng.random() < 0.4):
            first = rng.integers(0, 25)
            polyp[first : first + rng.integers(4, 15)] = 1
        grade = np.repeat(rng.permutation([0, 1, 1, 3 if number == 0 else 2]), FRAMES // 4)
        frames = footage(number)
        frames[polyp == 1, 20:36, 20:36] = (250, 250, 40)
        frames[:, :8] = 60 * grade[:, None, None, None]
        write_video(folder / f"{number}.mp4", frames)
        name = f"v{number}"
        videos.append({"video": name, "path": f"{number}.mp4", "patient": name, "site": site})
        labels.append(
            pd.DataFrame({"video": name, "frame": range(FRAMES), "polyp": polyp, "grade": grade})
        )
    pd.DataFrame(videos).to_csv(folder / "videos.csv", index=False)
    labels = pd.concat(labels)
    labels.to_csv(folder / "labels.csv", index=False)
    return labels


@pytest.mark.parametrize(("seed", "folds"), [(0, "site"), (1, 5), (2, 3)])
def test_decisions_are_scored_once_on_every_patient(here, seed, folds):
    labels = write_design(here, np.random.default_rng(seed))
    run_jobs(planned(small(STUDY, split={"folds": folds})), *RULES)
    rows = read_results(outputs.METRICS)
    overall = rows[rows["fold"] == ""].set_index(["task", "metric", "protocol"])

    for (task, metric), oracle in ORACLES.items():
        for probe in ("linear", "yes"):
            row = overall.loc[task, metric, probe]
            joined = pd.read_parquet(row["predictions"])
            truth = joined.merge(labels, on=["video", "frame"], validate="1:1")[task]
            assert len(truth) == row["clips"] == PATIENTS * FRAMES // 2
            assert row["value"] == pytest.approx(oracle(truth, joined["predicted"])), row.name

    assert overall.loc["polyp", "recall", "yes"]["value"] == 1
    lines = [line.split("|") for line in outputs.table("table1", ".md").read_text().splitlines()]
    cells = {line[1].strip(): [cell.strip() for cell in line[2:-1]] for line in lines if line[1:]}
    column = cells["Encoder"].index("polyp yes (F1)")
    assert cells["colour"][column] == cells["Constant answer"][column] + "†"

    events = sum(len(runs(video.to_numpy())) for _, video in labels.groupby("video")["polyp"])
    assert f"All {events} polyps in the test videos" in outputs.table("clinical", ".md").read_text()
    assert len(read_results(paths.POLYPS).query("protocol == 'linear'")) == events


def test_the_vote_of_neighbours_takes_its_threshold_from_val_too(here):
    write_design(here, np.random.default_rng(1))
    study = small(STUDY, split={"folds": 5}, evaluate={"tasks": ["polyp"], "probes": ["knn"]})
    run_jobs(planned(study), *RULES)
    rows = read_results(outputs.METRICS).query("metric == 'f1' and fold != ''")
    for row in rows.itertuples():
        fold = pd.read_parquet(row.predictions)
        assert (fold["predicted"] == (fold["score"] >= fold["threshold"])).all()
        val = fold.query("split == 'val'")
        best = max(metrics.f1_score(val["target"], val["score"] >= s) for s in set(val["score"]))
        assert metrics.f1_score(val["target"], val["predicted"]) == pytest.approx(best)
    assert len(rows) == 5


def test_a_fold_that_cannot_be_fitted_makes_the_score_undefined_and_is_named(here):
    labels = write_design(here, np.random.default_rng(0))
    labels.loc[~labels["video"].isin(["v0", "v4", "v8"]), "polyp"] = 0
    labels.to_csv("labels.csv", index=False)
    study = small(STUDY, split={"folds": "site"}, evaluate={"tasks": ["polyp"]})
    run_jobs(planned(study), *RULES)
    overall = read_results(outputs.METRICS).query("fold == '' and metric in ['f1', 'auroc']")
    assert overall["value"].isna().all()
    assert "in fold A, the training clips are all of one class" in overall["note"].iloc[0]
    assert read_results(paths.POLYPS).empty


def test_without_patients_the_text_counts_videos_and_keeps_a_nameless_warning(here):
    write_design(here, np.random.default_rng(0))
    pd.read_csv("videos.csv").drop(columns="patient").to_csv("videos.csv", index=False)
    study = small(
        STUDY,
        split={"folds": 3},
        evaluate={"tasks": ["polyp"], "probes": ["linear"]},
        report={"pixels": False},
    )
    rules = ("project_umap", "draw_figures", "write_contact_sheets", "write_report")
    run_jobs(planned(small(study, umap={"max_clips": 10})), *RULES, *rules)
    methods = outputs.METHODS.read_text()
    page = re.sub(r"data:image/png;[^\"]*", "", paths.REPORT.read_text())
    page = page.partition('id="provenance"')[0]
    assert "12 videos, with 480 frames" in methods
    assert "12 held-out videos in 3 folds" in page
    assert not re.search(r"(\d|test|held-out|training|validation) patients", methods + page)
    assert "one person may have been in both" in methods
    assert "one person may be in both" in page.partition("</ul>")[0]
    assert not re.search(r"\bv\d+\b", page)
