"""Writes the tables and the macros."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.plan import paths
from endostride.plan.study import study_of
from endostride.report.macros import macros
from endostride.report.results import Results
from endostride.report.table import save_table
from endostride.stages.launch import Allocation
from endostride.studies.stride.page import TABLES


def run(file: Path, allocation: Allocation) -> None:
    results = Results(study_of(file, "stride"))
    for build in TABLES:
        table = build(results)
        save_table(table, paths.table(table.name))
    write_text(paths.MACROS, macros(results))
