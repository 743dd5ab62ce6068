"""Draws the EndoSSL study's figures."""

from pathlib import Path

from endostride.plan import paths
from endostride.plan.jobs import msn_study_of
from endostride.report.msn_figures import confusion, low_shot, prototypes, ribbons
from endostride.report.msn_results import MsnResults
from endostride.report.style import save_figure
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    results = MsnResults(msn_study_of(file))
    for draw in (low_shot, ribbons, confusion, prototypes):
        save_figure(draw(results), paths.msn_figure(draw.__name__), results.synthetic)
