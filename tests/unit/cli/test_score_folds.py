"""endostride score on a cross-validated study, and what check counts in it."""

import json
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit

from endostride.cli import main
from endostride.formats.scores import read_outcomes, read_predictions
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)
from support.videos import footage, write_video

STUDY = small(
    NO_EXTRAS,
    baselines=["untrained"],
    split={"folds": 2},
    tasks={"polyp": {"level": "frame"}},
    evaluate={"tasks": ["polyp"], "probes": ["linear"], "probe": {"c": [0.01]}},
) | {"pretrain": False}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    write_sheet_study(folder, splits=["train"] * 6)
    write_video(folder / "new.mp4", footage(50))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        plan = planned(STUDY)
        run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
    return folder, plan


def score(folder, video, out, *flags):
    return main(["score", str(folder / video), "--out", str(out), "-d", str(folder), *flags])


def first_video(plan, fold, split):
    data = next(data for data in plan.data if data.request.fold == fold)
    return next(stored.video for stored in data.videos if stored.video.split == split)


def test_a_video_of_the_study_gets_its_out_of_fold_scores(finished, here, capsys):
    folder, plan = finished
    video = first_video(plan, "2", "test")
    assert score(folder, video.source.name, here / "scores.csv", "--stride", "3") == 0
    assert "stride 3, seed 0, fold 2.\nThis video is in the study" in capsys.readouterr().out
    entry = next(e for e in plan.study.entries if (e.fold, e.cell.eval_stride) == ("2", "3"))
    stored = read_predictions(read_outcomes(entry.scores)[entry.part].predictions)
    expected = stored.loc[stored["video"] == video.name, "score"]
    scores = pd.read_csv(here / "scores.csv")["polyp_score"]
    np.testing.assert_allclose(scores, expit(expected), atol=1e-4)


def test_the_page_says_that_the_model_was_trained_on_its_video(finished, here, caplog):
    folder, plan = finished
    video = first_video(plan, "1", "train")
    assert score(folder, video.source.name, here / "page.html", "--fold", "1") == 0
    for told in (caplog.text, (here / "page.html").read_text()):
        assert "The model was trained on this video" in told
        assert "Fold 2 held it out." in told


def test_for_another_video_the_fold_is_named(finished, here, capsys):
    folder, _ = finished
    assert score(folder, "new.mp4", here / "page.html") == 0
    assert "--fold chooses among 1, 2" in capsys.readouterr().out
    page = (here / "page.html").read_text()
    assert "seed 0, fold 1" in page
    assert "was trained on" not in page
    assert score(folder, "new.mp4", here / "page.html", "--fold", "7") == 1
    assert "with fold 7" in capsys.readouterr().err


def test_many_videos_each_get_the_fold_that_held_them_out(finished, here):
    folder, plan = finished
    videos = [str(folder / first_video(plan, fold, "test").source.name) for fold in "21"]
    assert main(["score", *videos, "--out", "out", "-d", str(folder)]) == 0
    assert [name[-6:] for name in pd.read_csv(here / "out/summary.csv")["model"]] == [
        "fold 2",
        "fold 1",
    ]


def test_the_card_names_its_fold_and_gives_the_scores_of_all(finished, here):
    folder, plan = finished
    with chdir(folder):
        run_jobs(plan, "aggregate")
    assert main(["export", "--fold", "2", "--out", "model", "-d", str(folder)]) == 0
    readme = (here / "model/README.md").read_text()
    assert "model of fold 2. The study's scores are of all 2 folds" in readme
    auroc = json.loads((here / "model/model.json").read_text())["scores"][0]
    rows = pd.read_csv(folder / "results/metrics.csv").query(
        "metric == 'auroc' and eval_stride == 1 and split == 'test'"
    )
    assert auroc["of_this_model"] == pytest.approx(rows.query("fold == 2")["value"].item())
    assert auroc["value"] == pytest.approx(rows[rows["fold"].isna()]["value"].item())


def test_check_counts_clips_once_it_can_and_says_what_it_counts(here, capsys):
    """At stride 10, every clip of four frames touches the polyp in frames 15 to 24."""
    write_sheet_study(here)
    pd.read_csv("videos.csv").drop(columns="patient").to_csv("videos.csv", index=False)
    config = small(NO_EXTRAS, strides=[10], evaluate={"tasks": ["polyp"]}, baselines=["colour"])
    (here / "study.yaml").write_text(yaml.safe_dump(config))
    assert main(["check"]) == 0
    before = " ".join(capsys.readouterr().out.split())
    assert "Videos, for polyp" in before
    assert "having frames with no polyp 2 1 2" in before
    assert "This counts frames" in before

    run_jobs(planned(config), *DATA_RULES)
    assert main(["check"]) == 0
    after = " ".join(capsys.readouterr().out.split())
    assert "having clips with polyp 2 1 2" in after
    assert "with no polyp" not in after
    assert "The train split has one class: no clip is labelled 0" in after
    assert "The val split" not in after
