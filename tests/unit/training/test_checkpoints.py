"""Encoders that are kept at shares of a run's steps."""

import shutil
from contextlib import chdir, suppress
from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import endostride
from endostride.cli import main
from endostride.formats.encoder import WEIGHTS, read_card
from endostride.report.results import Results
from endostride.report.views import training
from endostride.running.leftovers import leftovers
from endostride.training.checkpoints import Checkpoints
from endostride.training.step import Stepper
from support.shapes import write_outlined_videos
from support.starts import write_image_start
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

TO_TABLES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_tables")
OBJECTIVES = {
    "videomae": {"steps": 8, "batch_size": 4, "mask_ratio": 0.75},
    "msn": {"objective": "msn", "start": "theirs", "epochs": 1, "every": 2, "batch_size": 5},
}


def study(objective="videomae", shares=(0.25, 0.5), **changes):
    evaluate = {"checkpoints": list(shares), "probes": ["linear", "knn"]}
    config = small(NO_EXTRAS, changes, strides=[3], evaluate=evaluate)
    encoders = {"theirs": {"kind": "saved", "path": "start"}}
    return config | {"pretrain": OBJECTIVES[objective], "encoders": encoders}


def weights(plan):
    return {job.name: job.output.with_name(WEIGHTS).read_bytes() for job in plan.of("pretrain")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A folder in which both objectives have run undisturbed, and their weights."""
    folder = tmp_path_factory.mktemp("checkpoints")
    with chdir(folder):
        write_sheet_study(folder)
        write_image_start(folder / "start", size=32)
        expected = {}
        for objective, rules in (("msn", (*DATA_RULES, "pretrain")), ("videomae", TO_TABLES)):
            plan = planned(study(objective))
            run_jobs(plan, *rules)
            expected[objective] = weights(plan)
    return folder, expected


@pytest.fixture
def copy(finished, here):
    shutil.copytree(finished[0], here, dirs_exist_ok=True)
    return finished[1]


@pytest.fixture
def steps_taken(monkeypatch):
    taken = []
    take = Stepper.__call__

    def counting(self, step, batch):
        taken.append(step)
        return take(self, step, batch)

    monkeypatch.setattr(Stepper, "__call__", counting)
    return taken


def test_checkpoints_are_scored_on_val_alone_and_are_in_no_table(copy):
    metrics = pd.read_csv("results/metrics.csv")
    kept = metrics[metrics["step"].notna()]
    assert set(kept["step"]) == {2, 4}
    assert (set(kept["split"]), set(kept["protocol"])) == ({"val"}, {"linear"})
    row = kept.query("task == 'polyp' and metric == 'auroc' and step == 4").iloc[0]
    predictions = pd.read_parquet(row["predictions"])
    assert row["value"] == roc_auc_score(predictions["target"], predictions["score"])
    for file in Path("results/evaluations").glob("*/*-at0*/*/*/predictions-*.parquet"):
        assert set(pd.read_parquet(file)["split"]) == {"val"}

    files = ["table1.md", "intervals.csv", "differences.csv"]
    with_them = [Path("results", name).read_text() for name in files]
    run_jobs(planned(study(shares=[])), *TO_TABLES)
    assert [Path("results", name).read_text() for name in files] == with_them


def test_the_curve_runs_from_the_untrained_network_to_the_finished_encoder(copy):
    results = Results(planned(study()).study)
    (curve,) = training.curves(results, "polyp").values()
    assert curve.index.tolist() == [0, 2, 4, 8] and curve.notna().all(axis=None)
    assert [len(axes.lines) for axes in training.figure(results).axes] == [1, 1]


def test_a_checkpoint_loads_and_exports_like_any_encoder(copy):
    run, *kept = (job.output.parent for job in planned(study()).of("pretrain"))
    cards = [read_card(folder) for folder in kept]
    assert sorted((card.step, card.steps) for card in cards) == [(2, 8), (4, 8)]
    assert cards[0].seen == read_card(run).seen and read_card(run).step is None
    assert main(["export", str(kept[0]), "--out", "shared"]) == 0
    clips = torch.randint(256, (1, 4, 3, 32, 32), dtype=torch.uint8)
    features = [endostride.load_encoder(folder)(clips) for folder in (run, *kept)]
    assert len({tuple(feature[0].tolist()) for feature in features}) == 3


def test_checkpoints_are_in_use_until_their_share_is_removed(copy):
    def unused(**changes):
        files = leftovers([planned(study(**changes))], [])
        return {file.parts[2] for file in files if file.match("encoders/videomae*/*/" + WEIGHTS)}

    assert not unused()
    (name,) = unused(shares=[0.25])
    assert "-at0.5-" in name


def test_checkpoints_that_are_added_later_cost_one_replay_which_is_announced(copy, steps_taken):
    shutil.rmtree("results/encoders")
    run_jobs(planned(study(shares=[])), "pretrain")
    steps_taken.clear()
    plan = planned(study())
    assert ["beyond 50% of its steps" in notice for notice in plan.names.notices] == [True]
    assert all("-at0." in job.name for job in due(plan) if job.rule == "pretrain")
    run_jobs(plan, "pretrain")
    assert steps_taken == [0, 1, 2, 3]
    assert weights(plan) == copy["videomae"]
    assert not planned(study()).names.notices


class Killed(BaseException):
    pass


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("step", "is_saved"), [(2, False), (2, True), (3, True), (4, False)])
def test_a_kill_and_a_resume_give_the_same_checkpoints(
    copy, monkeypatch, steps_taken, objective, step, is_saved
):
    shutil.rmtree("results/encoders")
    config = study(objective, compute={"checkpoint_seconds": 1e-9})
    save = Checkpoints.save

    def dying(self, history, finished):
        if is_saved or len(history) != step:
            save(self, history, finished)
        if len(history) == step:
            raise Killed

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(Checkpoints, "save", dying)
        run_jobs(planned(config), "pretrain")
    assert len(steps_taken) == step
    plan = planned(config)
    run_jobs(plan, "pretrain")
    assert weights(plan) == copy[objective]
    assert len(steps_taken) == 8 + (not is_saved) and not plan.names.notices


def test_under_folds_all_points_are_of_the_first_fold(copy):
    plan = planned(study("msn", split={"folds": 2}, seeds=[0, 1]))
    points = [point for point in plan.study.curves if point.entry.cell.task == "polyp"]
    assert sorted(point.share for point in points) == sorted(2 * [0, 0.25, 0.5, 1])
    assert len({(point.entry.task.index, point.entry.sampling) for point in points}) == 1
    assert len(plan.of("pretrain")) == 2 * 2 + 2 * 2


@pytest.mark.slow
def test_outlines_and_numbers_have_curves_under_folds_for_each_objective(here):
    config = small(NO_EXTRAS, strides=[1], clip={"frames": 2}, split={"folds": 2})
    config["datasets"]["mine"] = write_outlined_videos(Path("v"))
    config["sweep"] = {"pretrain.objective": ["videomae", "msn"]}
    config["pretrain"] |= {"epochs": 1, "every": 2}
    config["tasks"] = {
        "outline": {"kind": "segmentation"},
        "size_mm": {"kind": "regression", "level": "frame", "every": 1},
    }
    config["evaluate"] |= {"tasks": list(config["tasks"]), "probes": ["linear"]}
    config["evaluate"] |= {"checkpoints": [0.5], "probe": {"c": [0.01]}}
    plan = planned(config)
    run_jobs(plan, *TO_TABLES)

    results = Results(plan.study)
    kept = pd.read_csv("results/metrics.csv").dropna(subset="step")
    for task, metric in (("outline", "dice"), ("size_mm", "mae")):
        curves = training.curves(results, task)
        assert [line.encoder for line in curves] == ["videomae", "msn"]
        for line, curve in curves.items():
            assert len(curve) == 3 and curve.notna().all(axis=None)
            row = kept[(kept["encoder"] == line.encoder) & (kept["metric"] == metric)]
            assert curve.loc[row["step"].item(), 0] == pytest.approx(row["value"].item())
    methods = Path("results/methods.tex").read_text()
    assert "MSN took images 2 frames apart" in methods
    assert "Each fold had a pre-training of its own" in methods
