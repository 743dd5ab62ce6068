"""Draws the EndoSSL study's figures."""

from pathlib import Path

from endostride.plan import paths
from endostride.plan.study import study_of
from endostride.report.results import Results
from endostride.report.style import save_figure, sized
from endostride.stages.launch import Allocation
from endostride.studies.endossl.figures import confusion, low_shot, prototypes, ribbons


def run(file: Path, allocation: Allocation) -> None:
    results = Results(study_of(file, "msn"))
    for draw in (low_shot, ribbons, confusion, prototypes):
        with sized(results.config.report):
            save_figure(draw(results), paths.msn_figure(draw.__name__), results.synthetic)
