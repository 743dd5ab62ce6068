"""Draws the true and the predicted phases along the first test videos.

A ribbon is a bar along the video's time, with a colour for each phase. The predictions are those of
one row of Table 1, that is, one encoder. A task's index lists its videos and its classes.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from endostride.data.clips import single_frames
from endostride.presets.endossl.rows import shown_predictions
from endostride.report.captions import first_seed
from endostride.report.results import Results
from endostride.report.style import empty_figure, full_width, legend_below, panels, shades, wrapped

_MOST_VIDEOS = 6


def figure(results: Results) -> Figure:
    """Draws a panel for each video, with a ribbon for the truth and one for each probe."""
    shown = shown_predictions(results, "phases")
    if not shown:
        return empty_figure("No row was run on phases (msn.phases).")
    row, by_probe = shown
    classes = results.indices["phases"].classes
    tables = list(by_probe.values())
    videos = list(dict.fromkeys(tables[0]["video"]))[:_MOST_VIDEOS]
    drawn, grid = panels(len(videos), 1, 0.3 + 0.88 * len(videos))
    labels = ["truth", *(results.study.probes[probe] for probe in by_probe)]
    for axes, video in zip(grid[:, 0], videos, strict=True):
        _draw_video(axes, results, video, tables)
        axes.set_yticks(range(len(labels)), labels)
        title = f"{results.video_name(video)}: {results.shown(row.encoder)}"
        axes.set_title(wrapped(title, full_width() - 0.9, 1), loc="left", pad=2)
        axes.tick_params(length=2)
    grid[-1, 0].set_xlabel("Minutes")
    patches = (Patch(color=colour) for colour in shades(len(classes)))
    legend_below(drawn, dict(zip(classes, patches, strict=True)))
    return drawn


def _draw_video(axes: Axes, results: Results, name: str, tables: Sequence[pd.DataFrame]) -> None:
    """Draws one video's true phases, and under them those of each probe's table of predictions."""
    index = results.indices["phases"]
    video = next(video for video in index.videos if video.name == name)
    starts = single_frames(video, results.study.tasks["phases"].every)
    own = [table[table["video"] == name].set_index("start").reindex(starts) for table in tables]
    ribbons = [own[0]["target"], *(table["predicted"] for table in own)]
    codes = np.array([pd.Index(index.classes).get_indexer(ribbon) for ribbon in ribbons])
    # Frames without a label are not scored, and stay white.
    pixels = np.where(codes[..., None] < 0, 1.0, shades(len(index.classes))[codes])
    minutes = starts / video.fps / 60
    begin = minutes.min()
    end = max(minutes.max(), begin + 1e-3)
    extent = (begin, end, len(ribbons) - 0.5, -0.5)
    axes.imshow(pixels, aspect="auto", interpolation="none", extent=extent)
    gaps = np.arange(0.5, len(ribbons) - 1)
    axes.hlines(gaps, 0, 1, transform=axes.get_yaxis_transform(), color="white", lw=1.5)


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return f"The true and the predicted phases of the first test videos{first_seed(results)}"
