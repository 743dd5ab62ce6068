"""Writes the tables and the macros."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.plan import paths
from endostride.plan.jobs import stride_study_of
from endostride.report.macros import macros
from endostride.report.paper_tables import anomaly_table, table1
from endostride.report.results import Results
from endostride.report.review_tables import (
    baselines_table,
    controls_table,
    data_table,
    matrix_table,
)
from endostride.report.table import save_table
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    results = Results(stride_study_of(file))
    for build in (table1, anomaly_table, baselines_table, matrix_table, controls_table, data_table):
        table = build(results)
        save_table(table, paths.table(table.name))
    write_text(paths.MACROS, macros(results))
