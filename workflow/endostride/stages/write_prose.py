"""Writes what a paper's text needs: the macros, the methods and their references."""

from pathlib import Path
from pkgutil import resolve_name

from endostride.formats.atomic import write_text
from endostride.report.macros import macros
from endostride.report.methods.writing import write_methods
from endostride.report.results import Results
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes them for the study that the job in `file` is about, and then its preset's exports."""
    _, study, presentation = read_final_job(file)
    results = Results(study)
    write_text(presentation.folder / "macros.tex", macros(results, presentation))
    write_methods(results, presentation)
    for export in presentation.exports:
        resolve_name(export)(results)
