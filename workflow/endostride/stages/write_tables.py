"""Writes the tables and the macros."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.plan import paths
from endostride.plan.jobs import StudyJob
from endostride.report.macros import macros
from endostride.report.paper_tables import anomaly_table, table1
from endostride.report.results import Results
from endostride.report.review_tables import (
    baselines_table,
    controls_table,
    data_table,
    matrix_table,
)
from endostride.report.table import Table, to_latex, to_markdown
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    results = Results(StudyJob.read(file))
    for build in (table1, anomaly_table, baselines_table, matrix_table, controls_table, data_table):
        save_table(build(results))
    write_text(paths.MACROS, macros(results))


def save_table(table: Table) -> None:
    write_text(paths.table(table.name), to_latex(table))
    write_text(paths.table(table.name, ".md"), to_markdown(table))
