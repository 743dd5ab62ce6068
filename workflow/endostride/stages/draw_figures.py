"""Draws the figures."""

from pathlib import Path

from endostride.plan import paths
from endostride.plan.study import study_of
from endostride.report.depth_figure import layers
from endostride.report.general_figure import comparison
from endostride.report.results import Results
from endostride.report.style import save_figure, sized
from endostride.stages.launch import Allocation
from endostride.studies.stride.anomaly_figures import anomaly_timeline
from endostride.studies.stride.clip_figures import frames, umap, worst_clips
from endostride.studies.stride.curve_figures import anomaly_roc, curves
from endostride.studies.stride.score_figures import loss, matrix, stride_curves

_FIGURES = (
    *(comparison, anomaly_roc, anomaly_timeline, umap, frames),
    *(loss, matrix, stride_curves, worst_clips, layers, curves),
)


def run(file: Path, allocation: Allocation) -> None:
    results = Results(study_of(file, "stride"))
    for draw in _FIGURES:
        with sized(results.config.report):
            save_figure(draw(results), paths.figure(draw.__name__), results.synthetic)
