"""Alarms, and scores by video, site and polyp, from the stored predictions."""

from pathlib import Path

from endostride.formats.results import read_results, write_results
from endostride.jobs import paths
from endostride.report.results import Results
from endostride.report.table_files import save_table
from endostride.report.views.clinical import breakdown_and_events, clinical_table
from endostride.stages.launch import Allocation
from endostride.study.record import study_of


def run(file: Path, allocation: Allocation) -> None:
    results = Results(study_of(file, "stride"))
    for path, table in zip(
        (paths.BREAKDOWN, paths.POLYPS), breakdown_and_events(results), strict=True
    ):
        write_results(path, table)
    alarms = clinical_table(results, read_results(paths.BREAKDOWN))
    save_table(alarms, paths.table("clinical"), results.config.report)
