"""Draws figures, each as a PDF for the paper and a PNG for the report."""

from pathlib import Path

from endostride.report.results import Results
from endostride.report.style import save_figure, sized
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Draws the figures that the job in `file` names."""
    job, study, presentation = read_final_job(file)
    results = Results(study)
    for name in job.figures:
        view = presentation.view("figure", name)
        with sized(study.config.report):
            save_figure(view.build(results), presentation.files_of(view)[0], results.synthetic)
