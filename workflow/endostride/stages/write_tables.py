"""Writes tables, each as LaTeX and as Markdown."""

from pathlib import Path

from endostride.report.results import Results
from endostride.report.table_files import save_table
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes the tables that the job in `file` names."""
    job, study, presentation = read_final_job(file)
    results = Results(study)
    for name in job.tables:
        view = presentation.view("table", name)
        table = view.build(results)
        if presentation.macro_prefix:  # Two studies in one paper must not share a \label.
            table.name = f"{presentation.macro_prefix.lower()}-{table.name}"
        save_table(table, presentation.files_of(view)[0], study.config.report)
