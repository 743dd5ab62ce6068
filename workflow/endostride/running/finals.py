"""The jobs that write a study's tables, figures and pages. Their files keep fixed names."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from endostride.jobs import paths
from endostride.jobs.records import FinalJob, Job
from endostride.study.record import StudyRecord


def final_job(
    rule: str, studies: Sequence[StudyRecord], files: Iterable[Path], **inputs: Iterable[Path]
) -> FinalJob:
    named = {name: tuple(dict.fromkeys(given)) for name, given in inputs.items()}
    return FinalJob(
        rule=rule,
        name="current",
        files=tuple(files),
        studies={study.rule: study.file for study in studies},
        inputs=named | {"index": tuple(path for study in studies for path in study.indices)},
        made_from=tuple(path for given in named.values() for path in given),
    )


def report_job(studies: Sequence[StudyRecord], finals: Iterable[Job]) -> FinalJob:
    parts = [path for job in finals for path in job.outputs]
    return final_job("write_report", studies, [paths.REPORT], parts=parts)
