"""The plot of a new video's scores."""

import math

import pandas as pd
from matplotlib.figure import Figure

from endostride.report.style import line_style, panels

RESEARCH_ONLY = "For research only. Not a medical device, and not for the care of patients."


def timeline(scores: pd.DataFrame, threshold: float, title: str) -> Figure:
    figure, grid = panels(2, 1, 3.4, sharex=True)
    polyp, anomaly = grid[:, 0]
    polyp.plot(scores["end_time"], scores["polyp_score"], marker=".", ms=2, **line_style(0))
    if not math.isnan(threshold):
        polyp.axhline(
            threshold, color="0.45", ls=":", lw=0.9, label="Alarm threshold, chosen on val"
        )
        polyp.legend(loc="best")
    polyp.set(ylabel="Polyp score", ylim=(-0.03, 1.03), title=title)
    anomaly.plot(
        scores["end_time"], scores["mahalanobis"], marker=".", ms=2, color=line_style(1)["color"]
    )
    anomaly.set(ylabel="Mahalanobis distance", xlabel="Time of the clip's last frame (s)")
    figure.supxlabel(RESEARCH_ONLY, fontsize=7)
    return figure
