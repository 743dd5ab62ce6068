"""The EndoSSL study's numbers, tables and exported predictions."""

import shutil
from pathlib import Path

from endostride.formats.results import write_results
from endostride.plan import paths
from endostride.plan.jobs import msn_study_of
from endostride.report.msn_results import MsnResults, export_phases, gather
from endostride.report.msn_tables import scores_table, table1, table2
from endostride.report.table import save_table
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    study = msn_study_of(file)
    for path, numbers in gather(study).items():
        write_results(path, numbers)
    results = MsnResults(study)
    for table in (table1(results), table2(results), scores_table(results)):
        save_table(table, paths.MSN / f"{table.name.removeprefix('msn-')}.tex")
    shutil.rmtree(paths.MSN_PREDICTIONS, ignore_errors=True)
    export_phases(results, paths.MSN_PREDICTIONS)
