"""Draws the EndoSSL study's figures."""

from pathlib import Path

from endostride.jobs import paths
from endostride.presets.endossl.figures import confusion, low_shot, prototypes, ribbons
from endostride.report.results import Results
from endostride.report.style import save_figure, sized
from endostride.stages.launch import Allocation
from endostride.study.record import study_of


def run(file: Path, allocation: Allocation) -> None:
    results = Results(study_of(file, "msn"))
    for draw in (low_shot, ribbons, confusion, prototypes):
        with sized(results.config.report):
            save_figure(draw(results), paths.msn_figure(draw.__name__), results.synthetic)
