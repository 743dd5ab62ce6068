"""`check` and a run agree on what is wrong, and say it once."""

import pytest
import yaml

from endostride.cli import main
from endostride.config.load import load_config
from endostride.errors import StudyError, condensed
from endostride.formats.dataset import DatasetIndex
from endostride.jobs import paths
from endostride.report.doubts import missing_classes
from endostride.report.results import Results
from endostride.running.objections import objections
from endostride.running.plans import build_plan
from support import outputs
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    due,
    edit,
    planned,
    run_jobs,
    small,
    snakemake,
    write_sheet_study,
)

BASE = small(NO_EXTRAS, strides=[1])
COLOUR = small(BASE, baselines=["colour"]) | {"pretrain": False}


@pytest.fixture
def check(here, capsys):
    write_sheet_study(here)

    def run(config):
        (here / "study.yaml").write_text(yaml.safe_dump(config))
        status = main(["check"])
        output = capsys.readouterr()
        return status, output.out + output.err

    return run


def stops_a_run(config):
    plan = build_plan(load_config(config))
    return [*plan.problems, *objections(plan, plan.jobs)]


@pytest.mark.parametrize(
    ("file", "old", "new", "changes", "message"),
    [
        ("videos.csv", "1.mp4", "labels.csv", {}, "labels.csv"),
        ("videos.csv", ".mp4", ".gone", {}, "0.gone does not exist"),
        ("labels.csv", "v1,39,", "v1,400,", {}, "frame 400 is past the end of v1"),
        ("videos.csv", "", "", {"strides": [30]}, "No training video is long enough"),
        ("videos.csv", "", "", {"pretrain": {"start": "dinov2-small"}}, "use MSN"),
    ],
)
def test_a_problem_of_check_stops_a_run(here, check, file, old, new, changes, message):
    edit(here / file, old, new)
    config = small(BASE, changes)
    status, output = check(config)
    problems = stops_a_run(config)
    assert status == 1
    assert message in problems[0]
    assert problems[0] in output.partition("Problems:")[2]


@pytest.mark.parametrize(
    ("file", "old", "new", "config", "warning"),
    [
        ("videos.csv", ",val", ",train", BASE, "The val split has no videos"),
        ("labels.csv", ",1\n", ",0\n", BASE, "The train split has one class: no polyp"),
        ("videos.csv", "", "", small(COLOUR, strides=[1, 30]), "too short for stride 30"),
        ("videos.csv", "", "", small(BASE, datasets={"mine": {"labels": None}}), "has no labels"),
    ],
)
def test_what_runs_is_only_a_warning(here, check, file, old, new, config, warning):
    edit(here / file, old, new)
    status, output = check(config)
    assert (status, stops_a_run(config)) == (0, [])
    assert warning in output


@pytest.mark.slow
def test_a_video_that_cannot_be_opened_stops_snakemake_before_any_job(here, check):
    (here / "3.mp4").write_text("not a video")
    assert "3.mp4 cannot be opened" in snakemake(here, COLOUR, "frames", succeeds=False)
    assert not paths.FRAMES.exists()


def test_a_finished_study_opens_no_video(check, monkeypatch):
    run_jobs(plan := planned(COLOUR), *DATA_RULES)
    monkeypatch.setattr("endostride.running.objections.examine", pytest.fail)
    assert not objections(plan, due(plan))


def test_a_class_that_train_lacks_is_named_by_check_and_the_report(here, check):
    rows = [f"v{n},0,0.8,a\nv{n},0.8,end,{'ulcer' if n == 4 else 'b'}\n" for n in range(5)]
    (here / "labels.csv").write_text("video,start,end,finding\n" + "".join(rows))
    config = small(COLOUR, evaluate={"tasks": ["finding"], "probes": ["linear"]})
    assert "has none of these classes of finding: ulcer." in check(config)[1]
    run_jobs(plan := planned(config), *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
    assert outputs.METRICS.exists()
    told = "".join(missing_classes(Results(plan.study)))
    assert "no training video has these classes: ulcer." in told


def test_advice_that_is_already_followed_is_not_given(here, check):
    rows = [f"v{n},0,0.4,1,\nv{n},0.2,0.8,,1\n" for n in range(5)]
    (here / "labels.csv").write_text("video,start,end,polyp,bleeding\n" + "".join(rows))
    plan = planned(small(COLOUR, datasets={"mine": {"unlisted": "negative"}}))
    run_jobs(plan, *DATA_RULES)
    (warning,) = DatasetIndex.read(plan.data[0].index.output).warnings
    assert "write 0 there" in warning
    assert "give the data set the option" not in warning


def test_a_repeated_message_is_given_once_with_a_count():
    many = [f"a.csv, row {row}: v{row % 7} has size {row / 2} here." for row in range(2, 478)]
    few = ["b.csv, row 2: it is empty.", "b.csv, row 9: it is empty."]
    first, *others = condensed([many[0], *few, *many[1:], few[0]])
    assert others == few
    assert first.startswith(f"{many[0]} 475 more are like it: row 3, 4, 5")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": {"polpy": {"level": "frame"}}}, "tasks.polpy has no effect.*'polyp'"),
        ({"probes": {"linaer": {"c": [1]}}}, "probes.linaer has no effect.*'linear'"),
        ({"msn": {"rows": []}}, r"msn.rows is empty\."),
        ({"different_people": ["mien"]}, "Did you mean 'mine'"),
    ],
)
def test_slips_in_the_settings_are_refused(changes, message):
    with pytest.raises(StudyError, match=message):
        load_config(small(changes))


def test_entries_that_are_unused_on_purpose_are_allowed():
    load_config(small(tasks={"polyp2": {}, "phase": {}}, probes={"strong": {"kind": "linear"}}))
    load_config(small(tasks={"polyp": {}, "polyps": {}}))


def test_the_product_of_the_grid_is_limited(check):
    fifty = list(range(1, 51))
    vast = small(seeds=fifty, strides=fifty, sweep={"pretrain.steps": fifty})
    status, output = check(vast)
    assert status == 1
    assert "125,000 encoders" in output
    rows = [{"name": f"row{number}", "epochs": number} for number in fifty]
    low_shot = {"fractions": [number / 51 for number in fifty], "draws": 50}
    in_folds = small(msn={"rows": rows, "low_shot": low_shot}, split={"folds": 2})
    with pytest.raises(StudyError, match="at most 25,000"):
        build_plan(load_config(in_folds), "msn")
