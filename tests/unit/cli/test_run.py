import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from endostride.cli import main
from endostride.cli.pace import Pace
from endostride.running.roster import Roster, RosterEntry
from endostride.running.schedule import Schedule
from support.studies import NO_EXTRAS, edit, planned, small, write_sheet_study


def test_the_help_is_ours_and_short(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["run", "--help"])
    told = capsys.readouterr().out
    assert "--verbose" in told and len(told.splitlines()) < 40


def test_a_terminal_that_lacks_a_character_still_gets_the_message(here):
    write_sheet_study(here)
    edit(here / "labels.csv", "v0,0,", "Müller,0,")
    (here / "study.yaml").write_text(yaml.safe_dump(small()))
    done = subprocess.run(
        [sys.executable, "-m", "endostride", "check"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
    )
    assert r"'M\xfcller' is not in the video sheet. Add it there" in done.stdout


def test_the_time_left_learns_from_the_jobs_that_have_run():
    jobs = [RosterEntry("pretrain", str(n), Path(), True, 1, seconds=10) for n in range(6)]
    pace = Pace(jobs)
    for job in jobs[:2]:
        pace.start(job, 1)
    assert [pace.finish(job, 101) for job in jobs[:2]] == [100, 100]
    for job in jobs[2:4]:
        pace.start(job, 101)
    assert pace.seconds_left(101, {}) == pytest.approx(200)
    assert pace.seconds_left(151, {}) == pytest.approx(150)
    assert pace.seconds_left(151, {jobs[2]: 900}) >= 900


def test_under_cross_validation_a_jobs_line_names_its_fold(here):
    write_sheet_study(here, splits=["train"] * 6)
    edit(here / "videos.csv", "patient,split", "patient,note")
    plan = planned(small(NO_EXTRAS, strides=[1], baselines=["untrained"], split={"folds": 3}))
    jobs = Roster.of(plan, Schedule(plan.jobs), plan.jobs).jobs
    title_of = {job.output.parent: job.title for job in jobs if job.rule == "pretrain"}
    trained = {(e.encoder, e.fold) for e in plan.study.entries if e.cell.row.stride}
    assert len(set(title_of.values())) == 3
    assert all(title_of[folder].endswith(f"seed0 fold {fold}") for folder, fold in trained)
    embedding = [job.title for job in jobs if job.rule == "embed"]
    assert [("fold" in title) for title in embedding] == [
        "untrained" not in title for title in embedding
    ]
