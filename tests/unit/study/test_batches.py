"""Short jobs share a process, and are still kept one by one."""

import pytest

from endostride.errors import StudyError
from endostride.running.schedule import Schedule
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    due,
    planned,
    run_jobs,
    small,
    snapshot,
    write_sheet_study,
)

STUDY = small(NO_EXTRAS, pretrain=False, baselines=["colour"])


def processes(plan, rule):
    return Schedule(plan.jobs).targets(job.output for job in due(plan) if job.rule == rule)


def test_short_videos_share_a_job_and_a_long_one_has_its_own(here):
    write_sheet_study(here)
    assert len(processes(planned(STUDY), "extract_frames")) == 1
    with (here / "2.mp4").open("ab") as file:
        file.truncate(20_000_000)
    assert len(processes(planned(STUDY), "extract_frames")) == 2


@pytest.mark.parametrize("broken", [1, 4])
def test_a_broken_video_costs_no_other_its_frames(here, broken):
    write_sheet_study(here)
    (here / f"{broken}.mp4").write_text("not a video")
    with pytest.raises(StudyError, match=rf"{broken}\.mp4"):
        run_jobs(planned(STUDY), "extract_frames")
    left = {job.video.name for job in due(planned(STUDY)) if job.rule == "extract_frames"}
    assert left == {f"v{broken}"}
    assert not list(here.glob("results/jobs/batches/**/*.done"))


def test_only_the_cell_that_is_lost_is_fitted_again(here):
    write_sheet_study(here)
    plan = planned(STUDY)
    assert (len(plan.of("evaluate_linear")), len(processes(plan, "evaluate_linear"))) == (6, 1)
    run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
    lost = plan.of("evaluate_linear")[2].output
    lost.unlink()
    before = snapshot(here / "results/evaluations")
    run_jobs(plan, *EVALUATION_RULES)
    written = snapshot(here / "results/evaluations").items() - before.items()
    assert {path.parent for path, _ in written} == {here / lost.parent}


def test_each_large_encoder_has_a_process_of_its_own(here):
    write_sheet_study(here)
    plan = planned(small(seeds=[0, 1], pretrain={"model": "small"}))
    assert len(processes(plan, "evaluate_matrix")) == 4
