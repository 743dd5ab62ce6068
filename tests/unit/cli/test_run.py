from pathlib import Path

import pytest

from endostride.cli import main
from endostride.cli.pace import Pace
from endostride.plan.roster import Listed


def test_the_help_is_ours_and_short(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["run", "--help"])
    told = capsys.readouterr().out
    assert "--verbose" in told and len(told.splitlines()) < 40


def test_the_time_left_learns_from_the_jobs_that_have_run():
    jobs = [Listed("pretrain", str(n), Path(), True, 1, seconds=10) for n in range(6)]
    pace = Pace(jobs)
    for job in jobs[:2]:
        pace.start(job, 1)
    assert [pace.finish(job, 101) for job in jobs[:2]] == [100, 100]
    for job in jobs[2:4]:
        pace.start(job, 101)
    assert pace.seconds_left(101, {}) == pytest.approx(200)
    assert pace.seconds_left(151, {}) == pytest.approx(150)
    assert pace.seconds_left(151, {jobs[2]: 900}) >= 900
