"""Writes the tables, the macros and the methods."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.jobs import paths
from endostride.report.captions import figure_captions
from endostride.report.macros import macros
from endostride.report.methods.design import paragraphs
from endostride.report.methods.statistics import write_methods
from endostride.report.results import Results
from endostride.report.study_page import TABLES
from endostride.report.table_files import save_table
from endostride.stages.launch import Allocation
from endostride.study.record import study_of


def run(file: Path, allocation: Allocation) -> None:
    results = Results(study_of(file, "stride"))
    for build in TABLES:
        table = build(results)
        save_table(table, paths.table(table.name), results.config.report)
    write_text(paths.MACROS, macros(results, figure_captions(results)))
    write_methods(results, paragraphs(results))
