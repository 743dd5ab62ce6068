"""Folds and external data, from videos to the report."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from endostride.cli import main
from endostride.errors import StudyError
from endostride.formats.encoder import read_card
from endostride.formats.results import read_results
from endostride.jobs import paths
from support import outputs
from support.papers import compile_latex
from support.studies import (
    ALL_RULES,
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    due,
    planned,
    run_jobs,
    small,
)
from support.videos import footage, write_video

TO_TABLES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_tables")
OTHER = {"other": {"kind": "sheet", "videos": "other.csv", "labels": "other-labels.csv"}}
FOLDS = small(
    NO_EXTRAS,
    datasets=OTHER,
    strides=[1],
    baselines=["colour"],
    different_people=["other"],
    split={"folds": 3},
    evaluate={"external": ["other"], "tasks": ["polyp"], "probes": ["linear", "mahalanobis"]},
    statistics={"min_patients": 3},
)
COLOUR = {"pretrain": False, "baselines": ["colour", "untrained"], "seeds": [0, 1, 2]}


def write_hospitals(folder, splits=None):
    """Nine patients at three sites, and three elsewhere whose names are those of the first."""
    for sheet, numbers in (("videos", range(9)), ("other", range(9, 12))):
        videos, labels = (
            ["video,path,patient,site" + ",split" * bool(splits)],
            ["video,frame,polyp"],
        )
        for number in numbers:
            frames, name, first = footage(number), f"v{number % 9}", 5 + 2 * number
            frames[first : first + 10, 26:38, 26:38] = (250, 250, 40)
            write_video(folder / f"{number}.mp4", frames)
            split = f",{splits[number % 9]}" if splits else ""
            videos.append(f"{name},{number}.mp4,p{number % 9},{'ABC'[number % 3]}{split}")
            labels += [f"{name},{frame},{int(0 <= frame - first < 10)}" for frame in range(40)]
        (folder / f"{sheet}.csv").write_text("\n".join(videos) + "\n")
        name = "labels.csv" if sheet == "videos" else "other-labels.csv"
        (folder / name).write_text("\n".join(labels) + "\n")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    write_hospitals(folder := tmp_path_factory.mktemp("folds"))
    (folder / "study.yaml").write_text(yaml.safe_dump(FOLDS))
    with chdir(folder):
        run_jobs(plan := planned(FOLDS), *ALL_RULES)
        assert not due(planned(FOLDS))
    return folder, plan


@pytest.fixture
def folds(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return finished[1]


def aurocs(**where):
    rows = read_results(outputs.METRICS).query("metric == 'auroc' and protocol == 'linear'")
    return rows.loc[(rows[list(where)] == pd.Series(where)).all(axis=1)].set_index("fold")


def test_each_fold_has_its_own_encoder_that_saw_no_patient_of_its_test(folds):
    videos = read_results(paths.VIDEOS)
    assert len(folds.of("pretrain")) == 3
    for folder, entry in next(iter(folds.study.encoders().values())).items():
        seen = {each.patient for each in read_card(folder).seen}
        tested = videos[(videos["fold"] == entry.fold) | (videos["split"] == "external")]
        assert seen and len(tested) == 6
        assert not seen & set(tested["patient"])
    assert len(folds.of("embed_colour")) == 1


@pytest.mark.parametrize(("split", "patients"), [("test", 9), ("external", 3)])
@pytest.mark.parametrize("encoder", ["videomae", "colour"])
def test_the_result_is_the_mean_of_scikit_learns_scores_of_the_folds(
    folds, encoder, split, patients
):
    rows = aurocs(encoder=encoder, split=split)
    predictions = pd.read_parquet(rows.loc["", "predictions"])
    own = {f: roc_auc_score(p["target"], p["score"]) for f, p in predictions.groupby("fold")}
    assert rows["value"].to_dict() == pytest.approx(own | {"": np.mean(list(own.values()))})
    assert len(own) == 3
    assert rows.loc["", "patients"] == predictions["patient"].nunique() == patients
    assert set(predictions["split"]) == {split}
    assert rows.loc["", "dataset"] == ("mine" if split == "test" else "other")


def test_intervals_are_of_the_overall_rows_and_the_primary_is_internal(folds):
    intervals = read_results(outputs.INTERVALS).query("metric == 'auroc' and protocol == 'linear'")
    assert intervals[["split", "fold"]].to_numpy().tolist() == [["test", ""], ["external", ""]] * 2
    assert intervals.query("split == 'test'")["low"].notna().all()
    assert read_results(outputs.DIFFERENCES).query("primary")["split"].tolist() == ["test"]


def test_the_report_and_the_tables_show_folds_and_external_data(folds, need):
    assert "9 held-out patients in 3 folds" in outputs.HEADLINE["stride"].read_text()
    page = paths.REPORT.read_text()
    for text in ("External data, other (3 patients)", "fold 3", "… by chance", "A perfect probe"):
        assert text in page
    events = read_results(paths.POLYPS).query("encoder == 'colour'")
    assert sorted(events["video"]) == [f"v{number}" for number in range(9)]
    need("pdflatex")
    tables = outputs.tables_in(Path())
    body = r"\result{external/other/colour/1/polyp/linear/auroc}"
    compile_latex(paths.RESULTS, tables, r"\input{macros}", body)


def test_check_and_status_know_the_folds(folds, capsys):
    assert main(["check"]) == main(["status"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["with", "polyp", "3", "3", "3", "3"] in [line[2:] for line in lines]
    assert [line[2] for line in lines if "done" in line] == ["1", "2", "3"]
    assert "get no verdict" in " ".join(word for line in lines for word in line)


def test_each_site_that_is_left_out_has_its_own_interval(here):
    write_hospitals(here)
    study = small(FOLDS, COLOUR, split={"folds": "site"}, evaluate={"external": []})
    run_jobs(planned(study), *TO_TABLES)
    rows = read_results(outputs.DIFFERENCES).query("metric == 'auroc' and protocol == 'linear'")
    assert rows["fold"].tolist() == ["", "A", "B", "C"]
    assert rows["primary"].tolist() == [True, False, False, False]
    assert rows["low"].notna().all()
    assert rows["mean"].iloc[0] == pytest.approx(rows["mean"].iloc[1:].mean())
    assert "Site B, left out (3 patients)" in outputs.table("external", ".md").read_text()


@pytest.mark.parametrize("others", [("train", "train", "train", "val", "test", "test"), [""] * 6])
def test_a_sheet_can_mark_external_videos(here, others):
    write_hospitals(here, [*others, "external", "External", "external "])
    study = small(NO_EXTRAS, COLOUR, strides=[1], baselines=["colour"])
    run_jobs(planned(study), *TO_TABLES)
    rows = aurocs(task="polyp").set_index("split")
    scored = pd.read_parquet(rows.loc["external", "predictions"]).query("split == 'external'")
    assert set(scored["video"]) == {"v6", "v7", "v8"}
    assert rows.loc["external", "value"] == pytest.approx(
        roc_auc_score(scored["target"], scored["score"])
    )
    assert rows.loc["test", "patients"] < 3


def test_an_external_copy_of_a_training_video_is_a_leak(here):
    write_hospitals(here)
    Path("9.mp4").write_bytes(Path("0.mp4").read_bytes())
    with pytest.raises(StudyError, match="other/v0"):
        planned(FOLDS)
