"""Draws the ROC curves of the anomaly scores, with each encoder on clips of its own stride.

A sample's anomaly score is its embedding's distance from those of the negative training samples.
"""

from matplotlib.figure import Figure

from endostride.report.captions import bands, own_clips
from endostride.report.catalogue import DISTANCES
from endostride.report.results import Results
from endostride.report.style import empty_figure
from endostride.report.views.curves import CurvePanel, draw, on_own_clips


def figure(results: Results) -> Figure:
    """Draws a panel for each distance, for the first yes/no task."""
    task = next((task for task in results.study.tasks.values() if task.is_a_finding), None)
    if not task:
        return empty_figure("Anomaly scores need a yes/no label.")
    distances = [name for name in DISTANCES if name in results.study.probes] or DISTANCES
    shown = [
        CurvePanel(f"{name.title()} distance", on_own_clips(results, task, name))
        for name in distances
    ]
    return draw(results, task, shown)


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return (
        "ROC curves of the distance from the negative training samples, with their AUROC. "
        f"The dotted line is chance.{bands(results)}{own_clips(results)}"
    )
