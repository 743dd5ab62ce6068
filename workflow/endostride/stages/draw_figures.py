"""Draws the figures."""

from pathlib import Path

from endostride.plan import paths
from endostride.plan.jobs import stride_study_of
from endostride.report.paper_figures import anomaly_roc, anomaly_timeline, frames, loss, umap
from endostride.report.results import Results
from endostride.report.review_figures import matrix, stride_curves, worst_clips
from endostride.report.style import save_figure
from endostride.stages.launch import Allocation

_FIGURES = (anomaly_roc, anomaly_timeline, umap, frames, loss, matrix, stride_curves, worst_clips)


def run(file: Path, allocation: Allocation) -> None:
    results = Results(stride_study_of(file))
    for draw in _FIGURES:
        save_figure(draw(results), paths.figure(draw.__name__), results.index.synthetic)
