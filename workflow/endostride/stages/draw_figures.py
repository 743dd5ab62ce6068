"""Draws the figures."""

from pathlib import Path

from endostride.jobs import paths
from endostride.report.results import Results
from endostride.report.style import save_figure, sized
from endostride.report.views.anomaly_timeline import anomaly_timeline
from endostride.report.views.comparison import comparison
from endostride.report.views.curves import anomaly_roc, curves
from endostride.report.views.layers import layers
from endostride.report.views.stride_curves import loss, matrix, stride_curves
from endostride.report.views.umap import frames, umap, worst_clips
from endostride.stages.launch import Allocation
from endostride.study.record import study_of

_FIGURES = (
    *(comparison, anomaly_roc, anomaly_timeline, umap, frames),
    *(loss, matrix, stride_curves, worst_clips, layers, curves),
)


def run(file: Path, allocation: Allocation) -> None:
    results = Results(study_of(file, "stride"))
    for draw in _FIGURES:
        with sized(results.config.report):
            save_figure(draw(results), paths.figure(draw.__name__), results.synthetic)
