"""The examples of docs/own-question.md, on videos whose labels can be seen."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from endostride.cli import main
from endostride.errors import StudyError
from endostride.formats.results import read_results
from endostride.jobs import paths
from support import outputs
from support.oracles import checked_scores
from support.papers import compile_latex
from support.studies import (
    ALL_RULES,
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    examples,
    planned,
    run_jobs,
    small,
    write_labelled_study,
)

DOCS = {name: yaml.safe_load(text) for name, text in examples("own-question.md").items()}
TO_TABLES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_tables")
EXISTING = small(
    DOCS["existing.yaml"],
    baselines=["colour", "pixels"],
    encoders={"pixels": {"kind": "support.coarse_pixels:CoarsePixels"}},
    evaluate={"hop": 1},
    statistics={"min_patients": 3},
)


@pytest.fixture
def labelled(here):
    write_labelled_study(here)
    return here


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    write_labelled_study(folder)
    tasks = [*DOCS["tasks.yaml"]["evaluate"]["tasks"], "type", "stage"]
    more = {"type": {"level": "box", "every": 2}, "stage": {"level": "frame", "columns": ["Phase"]}}
    study = small(EXISTING, DOCS["tasks.yaml"], evaluate={"tasks": tasks}, tasks=more)
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    with chdir(folder):
        plan = planned(study)
        assert not plan.of("pretrain")
        run_jobs(plan, *ALL_RULES)
    return folder


def test_each_kind_of_label_is_learnt_and_its_scores_are_scikit_learns(every_kind):
    rows = checked_scores(every_kind).query("encoder == 'pixels' and protocol == 'linear'")
    scores = rows.set_index(["task", "metric"])["value"]
    for task, metric in {
        "bleeding": "f1",
        "phase": "macro_f1",
        "bbps": "kappa",
        "tools": "mean_average_precision",
        "diagnosis": "accuracy",
        "type": "macro_f1",
        "stage": "macro_f1",
    }.items():
        assert scores[task, metric] > 0.9, task
    assert scores["bbps", "mae"] < 0.1
    assert rows.groupby("task")["clips"].max()[["diagnosis", "type", "stage"]].tolist() == [
        3,
        60,
        120,
    ]


def test_predictions_have_a_score_for_each_class(every_kind):
    rows = read_results(every_kind / outputs.METRICS).query("protocol == 'linear'")
    files = rows.groupby("task")["predictions"].first()
    phases = pd.read_parquet(every_kind / files["phase"])
    scores = phases.filter(like="score_").rename(columns=lambda name: name[6:])
    assert set(scores) == {"In", "at work", "OUT"}
    assert (scores.idxmax(axis=1) == phases["predicted"]).all()
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    assert list(pd.read_parquet(every_kind / files["tools"]).filter(like="score_")) == [
        *("score_grasper", "score_hook")
    ]


def test_encoders_without_seeds_are_compared_with_the_first(every_kind):
    rows = read_results(every_kind / outputs.DIFFERENCES)
    assert set(zip(rows["encoder"], rows["against"], strict=True)) == {("pixels", "colour")}
    (primary,) = rows[rows["primary"]].itertuples()
    assert (primary.task, primary.protocol, primary.metric) == ("bleeding", "linear", "auroc")
    kappa = rows.query("metric == 'kappa'").iloc[0]
    scores = checked_scores(every_kind).query("metric == 'kappa'").set_index("encoder")["value"]
    assert kappa["mean"] == pytest.approx(scores["pixels"] - scores["colour"])
    assert kappa["low"] < kappa["mean"] < kappa["high"]


def test_the_table_names_every_task_and_says_what_makes_no_sense(every_kind, need):
    table = (every_kind / outputs.HEADLINE["stride"]).read_text()
    for text in ("bbps linear (quadratic kappa)", "Δ (pixels − colour)", "Constant answer"):
        assert text in table
    assert "Not run: phase by Euclidean or Mahalanobis, since that needs binary labels" in table
    page = (every_kind / paths.REPORT).read_text()
    assert "Primary comparison: the bleeding AUROC of pixels, minus that of colour" in page
    assert not re.search(r"\bpolyps?\b", re.sub(r"<pre>.*</pre>", "", page, flags=re.S), re.I)
    need("pdflatex")
    tables = outputs.tables_in(every_kind)
    body = r"\result{pixels/1/tools/linear/mean-average-precision/minus/colour}"
    compile_latex(every_kind / "results", tables, r"\input{macros}", body)


def test_any_yes_or_no_task_gets_anomaly_scores_and_alarms(every_kind):
    scores = checked_scores(every_kind).query("encoder == 'pixels' and protocol == 'mahalanobis'")
    assert set(scores["task"]) == {"bleeding"}
    events = read_results(every_kind / paths.POLYPS).query("encoder == 'pixels'")
    assert events[["task", "frames", "detected"]].to_numpy().tolist() == [["bleeding", 14, 1]] * 3


def test_score_takes_any_row_and_task(every_kind, here, capsys):
    def score(*flags):
        return main(
            [
                "score",
                str(every_kind / "4.mp4"),
                "--out",
                str(here / "t.csv"),
                "-d",
                str(every_kind),
                *flags,
            ]
        )

    assert score("--encoder", "pixels", "--task", "phase") == 0
    names = ("In", "at work", "OUT")
    assert pd.read_csv(here / "t.csv")["predicted"].tolist() == [
        names[(n // 14 + 4) % 3] for n in range(40)
    ]
    assert score() == 0
    assert "bleeding_score" in pd.read_csv(here / "t.csv")
    assert score("--encoder", "pixel") == 1
    assert "Did you mean 'pixels'?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tasks", "entries", "message"),
    [
        (["bleding"], {}, "has no label 'bleding' by clip. Did you mean 'bleeding'?"),
        (["bleeding", "polyp"], {}, "has no label 'polyp'"),
        (["diagnosis"], {}, "write tasks: {diagnosis: {level: video}}"),
        (["bbps"], {}, "holds the numbers 0, 1, 2, 3. Say whether their order matters"),
        (["phase"], {"phase": {"kind": "ordinal"}}, "List them from the lowest to the highest"),
        (["phase"], {"phase": {"kind": "binary"}}, "labels.csv, row "),
        (["phase"], {"phase": {"classes": ["in", "out"]}}, "'at work', which is not in"),
        (["phase"], {"phase": {"metric": "kappa"}}, "a multiclass task has no score 'kappa'"),
        (["phase"], {"phase": {"every": 2}}, "every is for level: frame"),
        (["t"], {"t": {"columns": ["hook", "phase"]}}, "Each column of tasks.t must be yes or no"),
    ],
)
def test_a_label_that_cannot_be_read_is_refused_before_any_job(labelled, tasks, entries, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        planned(small(EXISTING, evaluate={"tasks": tasks}, tasks=entries))


@pytest.mark.slow
def test_without_labels_any_task_is_undefined_and_the_study_runs(labelled):
    study = small(EXISTING, evaluate={"tasks": ["bleeding"]}, datasets={"mine": {"labels": None}})
    run_jobs(planned(study), *ALL_RULES)
    assert "no training clip has a bleeding label" in outputs.HEADLINE["stride"].read_text()


def test_frames_are_stored_for_the_largest_encoder_or_else_the_table_says_so(labelled, capsys):
    sizes = {"baselines": ["dinov2-small", "resnet18"], "encoders": {"resnet18": {"size": 256}}}
    plan = planned(small(EXISTING, sizes, evaluate={"tasks": ["phase"]}))
    assert {job.size for job in plan.of("extract_frames")} == {256}
    assert not plan.study.caveats
    tasks = {"tasks": ["bleeding"]}
    assert not planned(small(sizes, evaluate=tasks)).study.caveats
    Path("study.yaml").write_text(yaml.safe_dump(small(sizes, evaluate=tasks, frames={"size": 32})))
    assert main(["check"]) == 0
    assert "resnet18 takes 256 pixels, but the frames are stored at 32" in capsys.readouterr().out
    study = small(EXISTING, NO_EXTRAS, baselines=["untrained"], clip={"size": 64}, evaluate=tasks)
    run_jobs(planned(small(study, frames={"size": 32})), *TO_TABLES)
    assert "untrained takes 64 pixels" in outputs.HEADLINE["stride"].read_text()


@pytest.mark.slow
def test_every_probe_runs_on_a_video_encoder_and_on_several_labels(labelled):
    quick = {"temporal": {"layers": 2, "channels": 16, "epochs": 8, "learning_rate": [0.01]}}
    quick["finetune"] = {"epochs": 24, "batch_size": 8, "learning_rate": [1e-3]}
    study = small(
        NO_EXTRAS,
        DOCS["tasks.yaml"],
        DOCS["probes.yaml"],
        strides=[1],
        baselines=["colour"],
        probes=quick,
        evaluate={"tasks": ["phase", "tools"], "label_rule": "centre"},
    )
    run_jobs(planned(study), *TO_TABLES)
    rows = checked_scores(labelled).query("encoder == 'videomae'")
    shown = rows[rows["metric"].isin(["accuracy", "mean_average_precision"])]
    scores = shown.set_index(["task", "protocol"])["value"]
    assert len(scores) == 8
    # Chance is about a third. From seed to seed, fine-tuning reaches 0.72 to 0.96 on the phases.
    assert (scores[:, "finetune"] > 0.6).all() and (scores[:, "temporal"] > 0.7).all()
    assert set(
        read_results(outputs.METRICS).query("protocol == 'strong' and metric == 'c'")["value"]
    ) == {1e-4}
    table = outputs.HEADLINE["stride"].read_text()
    assert "for colour, since colour statistics have no weights to train" in table


@pytest.mark.slow
def test_a_sweep_is_one_table_whose_arms_share_their_clips_and_labels(labelled):
    tasks = {"tasks": ["bleeding"], "probes": ["linear"]}
    study = small(NO_EXTRAS, DOCS["sweep.yaml"], strides=[2], baselines=["colour"], evaluate=tasks)
    run_jobs(plan := planned(study), *ALL_RULES)
    assert len(plan.of("pretrain")) == 4
    rows = checked_scores(labelled).query("metric == 'f1'")
    assert rows.groupby("encoder")["arm"].nunique().to_dict() == {"colour": 2, "videomae": 4}
    clips = [pd.read_parquet(path)[["video", "centre", "target"]] for path in rows["predictions"]]
    assert all(each.equals(clips[0]) for each in clips)
    assert (clips[0]["target"] == clips[0]["centre"].between(10, 23)).all()
    differences = read_results(outputs.DIFFERENCES).query("metric == 'auroc'")
    (primary,) = differences[differences["primary"]].itertuples()
    first = "pretrain.mask_ratio=0.5, clip.frames=4"
    assert (primary.arm, primary.against_arm) == ("pretrain.mask_ratio=0.5, clip.frames=8", first)
    against_colour = differences.query("against == 'colour'")
    assert all(row.arm.endswith(row.against_arm) for row in against_colour.itertuples())
    assert outputs.HEADLINE["stride"].read_text().count("| Δ (") == 3
