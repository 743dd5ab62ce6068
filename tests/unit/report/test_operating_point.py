"""The operating point, calibration and the margin, from videos to the tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

from endostride.cli import main
from endostride.errors import StudyError
from endostride.formats.results import read_results
from endostride.formats.scores import read_outcomes
from endostride.report import doubts, findings
from endostride.report.fits import calibration_of
from endostride.report.operating_point import shortfalls
from endostride.report.results import Results
from endostride.report.views import calibration
from support import outputs
from support.papers import compile_latex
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
from support.videos import footage, write_video

FRAMES = 40
SPLITS = ["train"] * 4 + ["val"] * 2 + ["test"] * 6 + ["external"]
FITTING = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
SCORING = ("aggregate", "write_tables", "score_clinical")
STUDY = small(
    NO_EXTRAS,
    pretrain=False,
    strides=[1],
    baselines=["colour", "same"],
    encoders={"same": {"kind": "untrained"}},
    seeds=[0, 1, 2],
    clip={"frames": 2},
    tasks={"tools": {"columns": ["hook", "clip"]}, "grade": {"kind": "ordinal"}},
    evaluate={
        "tasks": ["polyp", "tools", "grade"],
        "probes": ["linear"],
        "probe": {"c": [0.1]},
        "label_rule": "centre",
        "operating_point": {"sensitivity": 0.9},
    },
)
pytestmark = pytest.mark.slow
ORACLES = {
    "sensitivity": lambda true, said, _: metrics.recall_score(true, said),
    "specificity": lambda true, said, _: metrics.recall_score(true, said, pos_label=0),
    "ppv": lambda true, said, _: metrics.precision_score(true, said),
    "npv": lambda true, said, _: metrics.precision_score(true, said, pos_label=0),
    "false_positives": lambda true, said, _: metrics.confusion_matrix(true, said)[0, 1],
    "brier": lambda true, _, probability: metrics.brier_score_loss(true, probability),
}


def write_cohort(folder):
    """Val has no polyp, so that task is cross-validated. Half the test's polyps are invisible."""
    rng = np.random.default_rng(0)
    videos = []
    labels = []
    for number, split in enumerate(SPLITS):
        polyp, hook, clip = (rng.random((3, FRAMES // 4)) < 0.4).repeat(4, axis=1)
        polyp &= split != "val"
        grade = rng.integers(3, size=FRAMES // 4).repeat(4)
        frames = footage(number) // 2
        if number < 9:
            frames[polyp, :32, :32, 0] += 120
        frames[hook, 32:, :32, 1] += 60
        frames[clip, 32:, 32:, 2] += 60
        frames[:, :32, 32:] += (40 * grade[:, None, None, None]).astype(np.uint8)
        write_video(folder / f"{number}.mp4", frames)
        name = f"v{number}"
        videos.append({"video": name, "path": f"{number}.mp4", "patient": name, "split": split})
        columns = {"polyp": polyp, "hook": hook, "clip": clip, "grade": grade}
        labels.append(pd.DataFrame(columns).astype(int).assign(video=name, frame=range(FRAMES)))
    pd.DataFrame(videos).to_csv(folder / "videos.csv", index=False)
    pd.concat(labels).to_csv(folder / "labels.csv", index=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinical")
    write_cohort(folder)
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    """Brings the shared study up to date with some changes, and returns its results."""
    monkeypatch.chdir(folder)

    def changed(*changes):
        plan = planned(small(STUDY, *changes))
        run_jobs(plan, *FITTING, *SCORING)
        return Results(plan.study)

    return changed


def rows_of(row):
    return pd.read_parquet(row.predictions).query("split == @row.split")


def check_against_scikit_learn(rows):
    checked = 0
    for row in rows.dropna(subset="value").itertuples():
        name, _, label = row.metric.partition("_") if row.task == "tools" else (row.metric, "", "")
        if name not in ORACLES or label not in ("", "hook", "clip") or row.split == "val":
            continue
        table = rows_of(row)
        ending = f"_{label}" if label else ""
        true, said = (np.stack(table[column]) for column in ("target", "predicted"))
        if label:
            true, said = (both[:, ("hook", "clip").index(label)] for both in (true, said))
        assert (said == (table["score" + ending] >= table["threshold" + ending])).all()
        assert row.value == pytest.approx(ORACLES[name](true, said, table["probability" + ending]))
        checked += 1
    return checked


def test_every_new_metric_follows_from_the_stored_predictions(run):
    assert check_against_scikit_learn(run().metrics) > 100
    intervals = read_results(outputs.INTERVALS).query("split == 'test'").set_index("metric")
    for name in ("sensitivity", "specificity", "brier", "sensitivity_hook", "brier_clip"):
        assert intervals.loc[name, "low"].notna().all()


def test_the_calibration_of_an_entry_gives_its_stored_probabilities_and_answers(run):
    results = run()
    for entry in results.study.entries:
        if entry.cell.encoder != "colour":
            continue
        found = calibration_of(entry, results.config.evaluate.operating_point)
        (table,) = results.predictions(entry.cell.by(entry.task.metric))
        scores = table.filter(like="score_").to_numpy()
        probabilities = found.probabilities(scores)
        stored = table.filter(like="probability").to_numpy()
        assert (probabilities[:, -stored.shape[1] :] == stored).all()
        if entry.task.name == "grade":
            expected = softmax(np.log(scores + 1e-6) / found.temperature, axis=1)
            assert stored == pytest.approx(expected)
            assert (stored.argmax(axis=1) == table["predicted"]).all()
        else:
            said = np.stack(table["predicted"]).reshape(stored.shape)
            assert ((stored >= found.probability_thresholds) == said).all()


def test_the_aim_is_reached_on_val_or_out_of_fold_and_a_shortfall_is_told(run):
    results = run()
    for entry in results.study.entries:
        outcome = read_outcomes(entry.scores)[entry.part]
        assert bool(outcome.out_of_fold) == (entry.task.name == "polyp")
        if outcome.out_of_fold:
            inner = pd.read_parquet(outcome.out_of_fold)
            assert set(inner["split"]) == {"train", "val"}
            (threshold,) = calibration_of(entry, results.config.evaluate.operating_point).thresholds
            assert metrics.recall_score(inner["target"], inner["score"] >= threshold) >= 0.9
    assert next(shortfalls(results)).startswith("For polyp, the sensitivity falls short")
    table = outputs.table("operating_point", ".md").read_text()
    assert "‡ Falls short" in table
    for text in (table, outputs.METHODS.read_text(), outputs.table("clinical").read_text()):
        assert "at a sensitivity of at least 0.9 on the validation patients" in text


def test_the_table_compiles_and_the_figure_has_a_panel_for_each_task_and_place(run, folder, need):
    results = run()
    assert sum(bool(axes.lines) for axes in calibration.figure(results).axes) == 6
    need("pdflatex")
    table = folder / outputs.table("operating_point")
    for options in ("onecolumn", "twocolumn"):
        log = compile_latex(folder / "results", [table], options=options)
        assert "Overfull" not in log and "too large" not in log


def test_an_inconclusive_primary_says_what_would_settle_it(run):
    results = run()
    row = next(read_results(outputs.DIFFERENCES).query("primary").itertuples())
    assert row.verdict == "inconclusive"
    size = f"about {row.patients_needed:,.0f} test patients"
    table = outputs.table("verdicts", ".md").read_text()
    for text in (" ".join(findings.answer(results)), table, outputs.METHODS.read_text()):
        assert size in text


def test_score_takes_the_studys_threshold(run):
    results = run()
    arguments = ["score", "6.mp4", "--out", "new.csv", "--encoder", "colour", "--hop", "1"]
    assert main(arguments) == 0
    row = next(results.metrics.query("encoder == 'colour' and metric == 'ppv'").itertuples())
    stored = rows_of(row).query("video == 'v6'")
    alarms = pd.read_csv("new.csv").set_index("start")["alarm"]
    assert alarms[stored["start"]].tolist() == stored["predicted"].tolist()


def test_another_operating_point_or_margin_fits_nothing_and_the_margin_shows(run):
    before = run().metrics.query("metric == 'threshold'")["value"].to_numpy()
    change = {
        "evaluate": {"operating_point": {"sensitivity": None, "specificity": 0.3}},
        "statistics": {"margin": 0.9},
    }
    assert not {job.rule for job in due(planned(small(STUDY, change)))} & set(FITTING)
    results = run(change)
    assert (results.metrics.query("metric == 'threshold'")["value"] != before).any()
    assert findings.answer(results)[0].endswith("are equivalent.")
    assert read_results(outputs.DIFFERENCES).query("primary")["verdict"].item() == "equivalent"
    assert "or its margin, was changed" in next(doubts.changed_primary(results))
    assert "With a margin of 0.9" in outputs.METHODS.read_text()
    assert r"\PrimaryVerdict}{equivalent}" in outputs.MACROS.read_text()
    with pytest.raises(StudyError, match=r"For 2 percentage points, write 0\.02"):
        planned(small(STUDY, statistics={"margin": 2}))


def test_other_test_labels_move_no_threshold_and_no_calibration(here):
    def calibrations():
        plan = planned(small(STUDY, baselines=["colour"]))
        run_jobs(plan, *FITTING)
        point = plan.study.config.evaluate.operating_point
        return {entry.scores: calibration_of(entry, point) for entry in plan.study.entries}

    write_cohort(here)
    before = calibrations()
    labels = pd.read_csv("labels.csv")
    is_tested = ~labels["video"].isin([f"v{number}" for number in range(6)])
    labels.loc[is_tested, ["polyp", "hook", "clip"]] ^= 1
    labels.loc[is_tested, "grade"] = 2 - labels["grade"]
    labels.to_csv("labels.csv", index=False)
    after = calibrations()
    assert not before.keys() & after.keys()
    assert list(before.values()) == list(after.values())
    assert all(all(found.is_fitted) for found in after.values())


def test_under_folds_each_has_its_own_threshold_and_all_are_scored_together(here):
    write_cohort(here)
    videos = pd.read_csv("videos.csv")
    videos.assign(split=videos["split"].where(videos["split"] == "external", "train")).to_csv(
        "videos.csv", index=False
    )
    study = small(STUDY, baselines=["colour"], split={"folds": 3}, evaluate={"probes": ["knn"]})
    plan = planned(study)
    run_jobs(plan, *FITTING, *SCORING)
    rows = Results(plan.study).metrics
    assert rows.query("metric == 'threshold'")["value"].nunique() == 3
    # External scores over all folds are means, and not those of one file.
    assert check_against_scikit_learn(rows.query("fold != '' or split == 'test'")) > 60
    assert "External data" in outputs.table("operating_point", ".md").read_text()


def test_the_papers_table_keeps_its_rule_whatever_the_operating_point(here):
    write_sheet_study(here)
    study = small(NO_EXTRAS, strides=[1])
    tables = []
    for point in ({}, {"specificity": 0.1}):
        run_jobs(planned(small(study, evaluate={"operating_point": point})), *FITTING, *SCORING)
        tables.append(outputs.table("table1", ".md").read_text())
        rows = read_results(outputs.METRICS).query("task == 'polyp' and metric == 'specificity'")
        (row,) = rows.itertuples()
        table = rows_of(row)
        reaches = table["score"] >= table["threshold"]
        assert row.value == metrics.recall_score(table["target"], reaches, pos_label=0)
        assert (table["predicted"] == (reaches if point else table["score"] > 0)).all()
    assert tables[0] == tables[1]
    assert "keeps the paper's threshold of 0.5" in tables[0].splitlines()[0]
