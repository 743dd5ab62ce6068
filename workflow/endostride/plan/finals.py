"""The jobs that write a study's tables, figures and pages. Their files keep fixed names."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from endostride.formats.encoder import CARD
from endostride.plan import paths
from endostride.plan.jobs import FinalJob, Job, MsnStudyJob, Study, StudyJob


def _final(
    rule: str, studies: Sequence[Study], files: Iterable[Path], **inputs: Iterable[Path]
) -> FinalJob:
    named = {name: tuple(dict.fromkeys(given)) for name, given in inputs.items()}
    return FinalJob(
        rule=rule,
        name="current",
        files=tuple(files),
        studies={study.rule: study.file for study in studies},
        inputs=named | {"index": tuple(path for study in studies for path in study.all_indices)},
        made_from=tuple(path for given in named.values() for path in given),
    )


def stride_finals(study: StudyJob) -> list[FinalJob]:
    summaries = [paths.METRICS, paths.INTERVALS, paths.DIFFERENCES, paths.VIDEOS]
    scores = [path for cell in study.cells for path in cell.scores.values()]
    clinical = [paths.BREAKDOWN, paths.POLYPS, *paths.table_files("clinical")]
    tables = [*paths.table_files(*paths.TABLES), paths.MACROS]
    return [
        _final("write_contact_sheets", [study], [paths.CONTACT_SHEETS]),
        _final("aggregate", [study], summaries, scores=scores),
        _final("score_clinical", [study], clinical, summaries=summaries),
        _final("write_tables", [study], tables, summaries=summaries),
        _final(
            "draw_figures",
            [study],
            [paths.figure(name, suffix) for name in paths.FIGURES for suffix in (".pdf", ".png")],
            summaries=summaries,
            projection=[study.projection],
            encoders=[cell.folder / CARD for cell in study.cells if cell.stride],
        ),
    ]


def msn_finals(study: MsnStudyJob) -> list[FinalJob]:
    summaries = [paths.MSN_METRICS, paths.MSN_INTERVALS, paths.MSN_TRIALS]
    figures = [
        paths.msn_figure(n, suffix) for n in paths.MSN_FIGURES for suffix in (".pdf", ".png")
    ]
    return [
        _final(
            "write_msn_tables",
            [study],
            [*summaries, *paths.MSN_TABLES],
            scores=[path for entry in study.entries for path in entry.scores],
            encoders=[entry.folder / CARD for entry in study.entries if entry.folder],
        ),
        _final("draw_msn_figures", [study], figures, summaries=summaries),
        _final("write_msn_report", [study], [paths.MSN_REPORT], parts=[*summaries, *figures]),
    ]


def report_job(studies: Sequence[Study], finals: Iterable[Job]) -> FinalJob:
    parts = [path for job in finals for path in job.outputs]
    return _final("write_report", studies, [paths.REPORT], parts=parts)
