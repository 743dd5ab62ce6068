"""Studies that the second release made open whole, and cost no training again."""

import json
import re
import shutil
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml

import endostride
from endostride.cli import main
from endostride.config.load import load_config
from endostride.formats.parquet import read_parquet
from endostride.formats.results import read_results
from endostride.formats.scores import read_outcomes
from endostride.formats.training_status import TrainingStatus
from endostride.formats.versions import Document
from endostride.jobs import paths
from endostride.jobs import records as jobs
from endostride.running.plans import build_plan
from endostride.study.record import StudyRecord
from endostride.training.checkpoints import newest_undamaged
from support import outputs
from support.public_sets import write_cholec80
from support.releases import costly, stored_work
from support.studies import (
    ALL_RULES,
    MSN_RULES,
    NO_EXTRAS,
    SHORT_MSN,
    due,
    edit,
    planned,
    run_jobs,
    small,
    would_run,
    write_labelled_study,
    write_sheet_study,
)

pytestmark = pytest.mark.slow


class Case(NamedTuple):
    config: dict
    study: str
    rules: tuple[str, ...]


PICTURES = ("project_umap", "draw_figures", "draw_msn_figures", "write_msn_report", "write_report")
CASES = {
    "folds": Case(
        small(
            baselines=["colour"],
            split={"folds": 3},
            evaluate={"tasks": ["bleeding", "phase"], "probes": ["linear", "finetune", "temporal"]},
            tasks={"phase": {"level": "frame"}},
            probes={
                "finetune": {"epochs": 1, "learning_rate": [1e-3]},
                "temporal": {"epochs": 1, "learning_rate": [1e-3], "layers": 2, "channels": 8},
            },
            controls=NO_EXTRAS["controls"],
            statistics={"min_patients": 3},
        ),
        "stride",
        ALL_RULES,
    ),
    "fixed-split": Case(
        small(NO_EXTRAS, pretrain=False, strides=[1], baselines=["untrained", "colour"]),
        "stride",
        tuple(rule for rule in ALL_RULES if rule not in PICTURES),
    ),
    "endossl": Case(
        {
            "studies": ["msn"],
            "dataset": "cholec",
            "datasets": {"cholec": {"kind": "cholec80", "root": "cholec"}},
            "device": "cpu",
            "msn": SHORT_MSN | {"polyps": None, "supervised": ["untrained"], "frozen": []},
        },
        "msn",
        tuple(rule for rule in MSN_RULES if rule not in PICTURES),
    ),
}
# One process makes all the studies, since starting one for each job would take minutes.
MAKE_STUDIES = """
import contextlib, json, sys
from endostride.cli import main
from support.studies import planned, run_jobs

for folder, (config, study, rules) in json.loads(sys.argv[1]).items():
    with contextlib.chdir(folder):
        run_jobs(planned(config, study), *rules)
        if study == "stride":
            assert main(["score", "0.mp4", "--out", "released-scores.csv"]) == 0
"""


@pytest.fixture(scope="module")
def released(second_release, tmp_path_factory):
    """Holds a folder for each case, as the release left it."""
    root = tmp_path_factory.mktemp("released")
    for name, case in CASES.items():
        (root / name).mkdir()
        (root / name / "study.yaml").write_text(yaml.safe_dump(case.config))
    write_labelled_study(root / "folds")
    write_sheet_study(root / "fixed-split", splits=[""] * 20)
    edit(root / "fixed-split/videos.csv", "patient,split\n", "patient,note\n")
    write_cholec80(root / "endossl/cholec", "videos")
    second_release.script(root, MAKE_STUDIES, CASES)
    return root


class Upgrade(NamedTuple):
    folder: Path
    jobs: dict[str, int]
    """Those that ran, counted by rule."""


@pytest.fixture(scope="module")
def upgraded(released, tmp_path_factory):
    """For each case, a copy that the present code has run in."""
    root = tmp_path_factory.mktemp("upgraded")
    upgrades = {}
    for name, case in CASES.items():
        folder = Path(shutil.copytree(released / name, root / name))
        with chdir(folder):
            ran = run_jobs(planned(case.config, case.study), *case.rules)
        upgrades[name] = Upgrade(folder, Counter(job.rule for job in ran))
    return upgrades


@pytest.fixture(params=["before a new run", "after a new run"])
def enter(request, released, upgraded, monkeypatch):
    """Changes to a case's folder, which the test must leave as it is."""

    def enter_case(name):
        is_before = request.param == "before a new run"
        monkeypatch.chdir(released / name if is_before else upgraded[name].folder)

    return enter_case


def work_in(folder):
    return {path.relative_to(folder): time for path, time in stored_work(folder).items()}


@pytest.mark.parametrize("name", CASES)
def test_nothing_costly_is_redone(released, upgraded, name):
    before = work_in(released / name)
    after = work_in(upgraded[name].folder)
    assert {"frames", "embeddings"} <= {path.parts[1] for path in before}
    assert before.items() <= after.items()
    # The task on frames gains embeddings at the stride that each encoder was not trained at.
    assert set(costly(upgraded[name].jobs)) <= ({"embed"} if name == "folds" else set())
    assert {path.parts[1] for path in after.keys() - before.keys()} <= {"embeddings"}


def test_snakemake_redoes_no_more_and_then_rests(released, upgraded, here):
    config = CASES["folds"].config
    folder = Path(shutil.copytree(released / "folds", here / "study"))
    assert set(costly(would_run(folder, config))) <= {"embed"}
    with chdir(upgraded["folds"].folder):
        assert not due(planned(config))


def test_new_fine_tunings_would_be_like_the_stored_ones(enter):
    enter("folds")
    plan = build_plan(load_config(CASES["folds"].config))
    assert {job.settings["grey"] for job in plan.of("finetune")} == {True}


def test_a_saved_split_is_kept_with_its_scores(released, upgraded):
    folders = [released / "fixed-split", upgraded["fixed-split"].folder]
    old, new = (pd.read_csv(folder / paths.VIDEOS) for folder in folders)
    assert set(old["split"]) == {"train", "val", "test"}
    pd.testing.assert_frame_equal(new[list(old)], old)

    old, new = (pd.read_csv(folder / outputs.METRICS) for folder in folders)
    assert new["fold"].isna().all()
    key = ["encoder", "task", "protocol", "split"]
    old, new = (rows.query("metric == 'auroc'").set_index(key)["value"] for rows in (old, new))
    assert len(old) >= 6
    pd.testing.assert_series_equal(new[old.index], old)


def test_the_same_study_without_a_saved_split_is_cross_validated(released, here):
    results = shutil.ignore_patterns("results")
    shutil.copytree(released / "fixed-split", here, ignore=results, dirs_exist_ok=True)
    entries = planned(CASES["fixed-split"].config).study.entries
    assert len({entry.fold for entry in entries}) == 5


def test_saved_folds_are_kept(released, upgraded):
    folders = [released / "folds", upgraded["folds"].folder]
    old, new = (pd.read_csv(folder / paths.VIDEOS) for folder in folders)
    assert old["fold"].nunique() == 3
    pd.testing.assert_frame_equal(new[list(old)], old)


# Importing the plan has defined all documents but the one that training writes.
DOCUMENT_OF_KIND = {each.KIND: each for each in (TrainingStatus, *Document.__subclasses__())}
JOB_OF_RULE = {
    "extract_frames": jobs.ExtractJob,
    "index_dataset": jobs.IndexJob,
    "pretrain": jobs.PretrainJob,
    "prepare_baseline": jobs.BaselineJob,
    "embed": jobs.EmbedJob,
    "embed_colour": jobs.EmbedJob,
    "project_umap": jobs.ProjectJob,
    "stride": StudyRecord,
    "msn": StudyRecord,
}


def kind_in(stamp):
    return re.fullmatch(r"endostride\.(\w+)/\d+", stamp)[1]


def open_document(path):
    content = json.loads(path.read_text())
    kind = kind_in(content["format"])
    if kind == "job":
        usual = jobs.FitJob if content["rule"] in paths.OUTPUT else jobs.FinalJob
        JOB_OF_RULE.get(content["rule"], usual).read(path)
    else:
        DOCUMENT_OF_KIND[kind].read(path)
    return kind


def open_stored(path):
    """Reads a file as the present code does. Returns its format, or None if it has none."""
    if path.suffix in (".json", ".receipt", ".roster") and path.name != "performance.json":
        return open_document(path)
    if path.suffix == ".parquet":
        kind = kind_in(pq.read_schema(path).metadata[b"format"].decode())
        assert read_parquet(path, kind).num_rows == pq.read_metadata(path).num_rows
        if kind == "scores":
            assert read_outcomes(path)
        return kind
    if path.suffix == ".arrow":
        assert len(endostride.open_frames(path)[:]) > 0
        return "frames"
    if path.suffix == ".csv" and "format" in pd.read_csv(path, nrows=0):
        assert len(read_results(path)) == len(pd.read_csv(path))
        return "results"
    if path.parent.name == "checkpoints":
        assert newest_undamaged(path.parent)
        return "checkpoint"
    if path.name == "encoder.safetensors":
        endostride.load_encoder(path.parent)
        return "encoder"
    return None


def test_every_stored_format_opens(second_release, released):
    code = "from endostride.formats.versions import VERSIONS; print(*VERSIONS)"
    formats = set(second_release.script(released, code).split())
    opened = {open_stored(path) for path in released.glob("*/results/**/*") if path.is_file()}
    assert opened - {None} == formats


@pytest.mark.parametrize("name", CASES)
def test_status_shows_the_finished_work(enter, capsys, name):
    enter(name)
    assert main(["status"]) == 0
    told = capsys.readouterr().out
    evaluations = re.findall(r"done +(\d+) of (\d+) evaluations finished", told)
    assert evaluations
    assert all(finished == total for finished, total in evaluations)
    assert ("is complete" in told) == (CASES[name].rules == ALL_RULES)


@pytest.mark.parametrize("name", ["folds", "fixed-split"])
def test_a_video_is_scored(enter, tmp_path, name):
    enter(name)
    assert main(["score", "0.mp4", "--out", str(tmp_path / "scores.csv")]) == 0
    old = pd.read_csv("released-scores.csv")
    new = pd.read_csv(tmp_path / "scores.csv")
    assert set(old) <= set(new)
    assert new["time"].tolist() == old["time"].tolist()
    (score,) = (column for column in old if column.endswith("_score"))
    assert new[score].between(0, 1).all()
    if name == "fixed-split":  # Under folds, the release did not choose the patient's own fold.
        assert new[score].tolist() == pytest.approx(old[score].tolist(), abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_it_opens_as_data_frames(enter, name):
    enter(name)
    study = endostride.open_study()
    summaries = paths.FOLDER[CASES[name].study]
    for summary in ("metrics", "intervals", "differences"):
        assert len(getattr(study, summary)) == len(pd.read_csv(summaries / f"{summary}.csv")) > 0
    assert {"video", "patient", "target", "score"} <= set(study.predictions().dropna(axis=1))
    samples = study.embeddings()
    assert set(samples["split"]) == {"train", "val", "test"}
    assert samples["embedding"].map(len).nunique() == 1


@pytest.mark.parametrize("name", CASES)
def test_every_output_keeps_its_name_and_columns(released, upgraded, name):
    old, new = released / name, upgraded[name].folder
    summaries = sorted((old / paths.FOLDER[CASES[name].study]).glob("*.csv"))
    assert len(summaries) >= 4
    for file in summaries:
        assert set(pd.read_csv(file)) <= set(pd.read_csv(new / file.relative_to(old))), file.name

    def prediction_columns(folder):
        metrics = pd.read_csv(folder / paths.FOLDER[CASES[name].study] / "metrics.csv")
        files = metrics["predictions"].dropna().unique()
        return {column for file in files for column in pq.read_schema(folder / file).names}

    assert "score" in prediction_columns(old)
    assert prediction_columns(old) <= prediction_columns(new)


@pytest.mark.parametrize("name", CASES)
def test_a_paper_finds_every_number_that_it_cites(released, upgraded, name):
    def macros(folder):
        text = (folder / paths.FOLDER[CASES[name].study] / "macros.tex").read_text()
        return set(re.findall(r"csname endostride/([^#\\]+)\\endcsname", text))

    old = macros(released / name)
    assert len(old) > 20
    assert old - macros(upgraded[name].folder) == set()
