"""Draws the stride paper's scores against the stride, the distance between a clip's frames.

Each of `columns` names a task, a probe and a metric, and `by` gives the same with another metric.
"""

from matplotlib.figure import Figure

from endostride.presets.stride.paper import BRIGHTNESS, F1, MAHALANOBIS
from endostride.report.results import Results
from endostride.report.views import stride_curves

caption = stride_curves.caption


def figure(results: Results) -> Figure:
    """Draws the paper's scores, and beside its F1 two that need no threshold."""
    columns = {
        "Polyp F1": F1,
        "Polyp AUROC": F1.by("auroc"),
        "Polyp AP": F1.by("average_precision"),
        "Mahalanobis AUROC": MAHALANOBIS,
        "Brightness accuracy": BRIGHTNESS,
    }
    return stride_curves.draw(results, columns)
